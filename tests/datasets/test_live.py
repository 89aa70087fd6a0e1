import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from torch.utils.data import DataLoader

import epistore
from epistore.datasets import ContextDataset, ContextSpec, LiveSource, ProducerError


def counting(then=None, count=None):
    """Every value of episode n tells n and its step. It is a closure, so the producer needs no torch."""

    def produce():
        buffer = np.empty((40, 2000), np.int64)
        for number in itertools.islice(itertools.count(), count):
            steps = 1 + number * 7 % 40
            buffer[:] = (100 * number + np.arange(40))[:, None]
            yield {"obs": buffer[:steps], "action": -buffer[:steps, :3], "generations": number // 2}
        if then:
            then()

    return produce


def gone(pid):
    for _ in range(500):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie":
            return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize("workers", [0, 2])
def test_a_fast_producer_never_shows_a_torn_episode(workers):
    with LiveSource(counting(), capacity=70) as source:
        data, seen = ContextDataset(source, ContextSpec(40, 40), 2), set()
        for batch in DataLoader(data, None, num_workers=workers, collate_fn=data.passthrough_collate_fn):
            _, numbers, steps = batch["frame_ids"].unbind(-1)
            expected = ((100 * numbers + steps) * batch["valid"])[..., None]
            assert (batch["obs"] == expected).all()
            assert (batch["actions"] == -expected).all()
            assert (batch["valid"].sum(1) == 1 + numbers[:, 39] * 7 % 40).all()
            seen.update(numbers[:, 39].tolist())
            if len(seen) > 400:
                break


@pytest.mark.parametrize(
    ("then", "words"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(0), "SystemExit"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed"),
        (lambda: time.sleep(60) if os.fork() == 0 else os._exit(0), "killed"),
    ],
)
def test_a_failure_reaches_the_consumer(then, words):
    with LiveSource(counting(then, 3), 100) as source, pytest.raises(ProducerError, match=words):
        list(ContextDataset(source, ContextSpec(1, 1), max_batches=100_000))


@pytest.mark.parametrize(
    ("episodes", "words"),
    [
        ([], "ended with 0 of the 2"),
        ([{"obs": np.ones(11)}], "Raise capacity"),
        ([{"obs": np.ones(3, "f4")}, {"obs": np.ones(3)}], "episode 1, field obs/state: it is float64"),
    ],
)
def test_bad_episodes(episodes, words):
    with LiveSource(lambda: episodes, 10) as source, pytest.raises(ProducerError, match=words):
        source.wait(2)


def test_closing_a_stuck_producer_frees_all_and_keeps_the_recording():
    def stuck():
        Path("child").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
        time.sleep(60)

    with LiveSource(counting(stuck, 6), 50, record="kept.zarr") as source:
        source.wait(6)
        with pytest.raises(TimeoutError, match="6 of the 7"):
            source.wait(7, timeout=0.3)
    assert gone(source.producer.pid)
    assert gone(int(Path("child").read_text()))
    assert not source.producer.folder.exists()
    assert [(e["obs/state"][-1, 0], e["generations"][0]) for e in epistore.open("kept.zarr")] == [
        (100 * n + n * 7 % 40, n // 2) for n in range(6)
    ]
    with pytest.raises(epistore.UsageError, match="closed"):
        source.wait()
    with pytest.raises(epistore.UsageError, match="exists"):
        LiveSource(counting(), record="kept.zarr")


def test_a_reader_waits_for_its_generation_and_for_budget():
    with LiveSource(counting(), 5000, budget=1) as source:
        data = ContextDataset(source, ContextSpec(1, 1, generations=range(100, 9000)), 10, max_batches=20)
        numbers = [n for batch in data for n in batch["frame_ids"][:, 0, 1].tolist()]
    assert (len(set(numbers)), min(numbers) >= 200) == (200, True)


def test_a_killed_consumer_leaves_nothing():
    code = (
        "import os, time; from epistore.datasets import LiveSource\n"
        "source = LiveSource(lambda: iter(lambda: {'obs': [1, 2]}, None)); source.wait()\n"
        "print(source.producer.pid, source.producer.folder, flush=True); os.kill(os.getpid(), 9)"
    )
    pid, folder = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert gone(int(pid))
    assert not Path(folder).exists()
