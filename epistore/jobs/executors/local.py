"""Running independent tasks on the cores of this machine.

`multiprocessing` does not fit a library: forking is unsafe once torch or polars has threads, and
spawning runs the caller's script again unless it has a main guard. So helpers are plain subprocesses.
The calling process takes tasks too, which means that nothing ever waits for a helper to start.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from epistore.schemas.errors import EpistoreError
from epistore.schemas.windows import whole_number

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_START = "import sys; sys.path[:] = sys.argv[3:]; from epistore.jobs.executors.worker import serve; serve()"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Executor:
    """Up to `workers` processes, this one included. Use it as a context manager."""

    is_cluster = False

    def __init__(self, workers: int | None = None) -> None:
        self.workers = usable_cores() if workers is None else max(1, whole_number("workers", workers, 0))
        self._helpers: list[_Helper] = []

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        while self._helpers:
            self._helpers.pop().stop()

    def share(self, folder: Path) -> None:
        """Says that every task must see a folder, as all on this machine do."""

    def expect(self, tasks: int) -> None:
        """Starts helpers for that many tasks' worth of work. Without it, `map` uses this process alone."""
        while len(self._helpers) < min(self.workers, tasks) - 1:
            self._helpers.append(_Helper())

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        done: Callable[[Item, Result], None] | None = None,
    ) -> list[Result]:
        """`function(shared, item)` for each item, in order; `done` hears of each result as it comes.

        If tasks fail, the error of the first among them is raised, whatever the number of workers.
        """
        job = _TaskQueue(items, done)
        if self._helpers and len(items) > 1:
            setup = pickle.dumps((function, shared), pickle.HIGHEST_PROTOCOL)
            for helper in self._helpers:
                helper.jobs.put((job, setup))
        job.work(lambda item: function(shared, item))
        return job.wait()


class _TaskQueue:
    def __init__(self, items: Sequence[Any], done: Callable[[Any, Any], None] | None) -> None:
        self.waiting, self._done = deque(enumerate(items)), done
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, Exception] = {}
        self._running, self._changed = 0, threading.Condition()

    def work(self, run: Callable[[Any], Any]) -> None:
        while True:
            with self._changed:
                if not self.waiting or self._errors:
                    return
                index, item = self.waiting.popleft()
                self._running += 1
            try:
                self._results[index] = run(item)
                if self._done is not None:
                    with self._changed:
                        self._done(item, self._results[index])
            except Exception as error:
                self._errors[index] = error
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()

    def wait(self) -> list[Any]:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)
        if self._errors:
            raise self._errors[min(self._errors)]
        return self._results


class _Helper:
    """A subprocess, and the thread that feeds it."""

    def __init__(self) -> None:
        (requests, send), (receive, replies) = os.pipe(), os.pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, str(requests), str(replies), *map(str, sys.path)],
            stdin=subprocess.PIPE,  # closes when this process dies, which ends the helper
            stdout=subprocess.DEVNULL,
            pass_fds=(requests, replies),
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for this process to handle
        )
        os.close(requests)
        os.close(replies)
        self._send, self._receive = os.fdopen(send, "wb"), os.fdopen(receive, "rb")
        self.jobs: queue.SimpleQueue[tuple[_TaskQueue, bytes] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def _feed(self) -> None:
        for job, setup in iter(self.jobs.get, None):
            if job.waiting:
                try:
                    self._ask("setup", setup)
                except Exception:  # it holds no task, so the others simply do its share
                    continue
                job.work(lambda item: self._ask("run", item))

    def _ask(self, verb: str, value: Any) -> Any:
        try:
            pickle.dump((verb, value), self._send, pickle.HIGHEST_PROTOCOL)
            self._send.flush()
            succeeded, result = pickle.load(self._receive)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise EpistoreError(
                f"a worker process died (exit status {self._process.wait()}).",
                "If the machine ran out of memory, run again with fewer --workers.",
            ) from None
        if not succeeded:
            raise result
        return result

    def stop(self) -> None:
        self._process.kill()
        self.jobs.put(None)
        self._thread.join()
        self._process.communicate()
        self._receive.close()
        with contextlib.suppress(OSError):
            self._send.close()
