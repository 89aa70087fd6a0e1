"""Making sure that helper processes take tasks, which the caller would finish before they have started."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

from epistore.jobs.executors.local import Executor
from epistore.jobs.executors.parts import Receiver


def wait_for_helpers(monkeypatch, folder):
    """Returns a list that gets the module of each function of which a helper ran a task."""
    modules, plain_map = [], Executor.map

    def shared_map(executor, function, shared, items, done=None):
        if not executor._helpers or len(items) < 2:
            return plain_map(executor, function, shared, items, done)
        mark = Path(tempfile.mkdtemp(dir=folder), "taken")
        results = plain_map(executor, partial(_run, function, os.getpid(), mark), shared, items, done)
        modules.append((shared.function if isinstance(shared, Receiver) else function).__module__)
        return results

    monkeypatch.setattr(Executor, "map", shared_map)
    return modules


def _run(function, caller, mark, shared, item):
    if os.getpid() != caller:
        mark.touch()
    deadline = time.monotonic() + 60
    while not mark.exists():
        assert time.monotonic() < deadline, "no helper took a task"
        time.sleep(0.01)
    return function(shared, item)
