"""Timing two sides in turn, so that both meet the same machine."""

import contextlib
import itertools
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

import psutil

import peers


class NotMeasured(Exception):
    """A benchmark lacks its data or its peer."""


class Result(NamedTuple):
    """`ratio` must reach `target`, or with `at_most` stay under it."""

    work: str
    figures: str
    ratio: float
    target: float
    at_most: bool = False

    @property
    def missed(self):
        return self.ratio > self.target if self.at_most else self.ratio < self.target

    def __str__(self):
        bound = f"{'at most' if self.at_most else 'at least'} {self.target:g}"
        return f"{self.work}: {self.figures}; {self.ratio:.2f}x ({bound}{', MISSED' * self.missed})"


def seconds(*sides, rounds=5, before=lambda: None):
    """The median time of each side, after one round to warm up. `before` is not timed."""
    times = [[] for _ in sides]
    for _ in range(rounds + 1):
        for side, taken in zip(sides, times, strict=True):
            before()
            started = time.perf_counter()
            side()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


def compare_loaders(work, ours, theirs, batch_size, target, batches):
    """Shuffled items a second through a stock DataLoader in this process, once both agree on the items."""
    import torch
    from torch.utils.data import DataLoader, default_collate

    assert len(ours) == len(theirs)
    for index in range(0, len(ours), len(ours) // 50):
        mine, other = (default_collate([data[index]]) for data in (ours, theirs))
        assert mine.pop("game", None) == other.pop("game", None)
        torch.testing.assert_close(mine, other)

    def epoch(data):
        """An endless one, so that shuffling is paid once an epoch and not once a round."""
        stream = itertools.chain.from_iterable(
            itertools.repeat(DataLoader(data, batch_size, True, drop_last=True))
        )
        return lambda: sum(1 for _ in itertools.islice(stream, batches))

    items = batches * batch_size
    mine, other = (items / taken for taken in seconds(epoch(ours), epoch(theirs), rounds=3))
    return Result(work, f"{mine:,.0f} against {other:,.0f} items/s", mine / other, target)


@contextlib.contextmanager
def peer_batches(peer, folder, *words):
    """A function that has a peer, in its own environment, load that many batches."""
    if not peers.interpreter(peer).exists():
        raise NotMeasured(f"{peer} is not installed: `make bench` sets it up.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        (folder / "peer.log").open("w") as log,
        contextlib.chdir(folder),
        peers.start(peer, peer, *words, stderr=log, **pipes) as process,
    ):

        def load(batches):
            print(batches, file=process.stdin, flush=True)
            assert process.stdout.readline().strip() == str(batches), (folder / "peer.log").read_text()

        assert process.stdout.readline(), (folder / "peer.log").read_text()
        yield load


def loading(stream):
    """A function that takes that many batches from an endless stream."""
    return lambda batches: sum(1 for _ in itertools.islice(stream, batches))


def rates(sides, batch_size, rounds=3, duration=1.5):
    """Items a second of each side, a function of a number of batches. Each gets about the same time."""
    counts = []
    for side in sides:
        side(4)
        count = 4
        while (taken := seconds(partial(side, count), rounds=1)[0]) < 0.2:
            count *= 4
        counts.append(max(8, round(count * duration / taken)))
    times = seconds(*map(partial, sides, counts), rounds=rounds)
    return [count * batch_size / taken for count, taken in zip(counts, times, strict=True)]


def command(*words):
    """The whole command, start-up included."""
    subprocess.run([sys.executable, "-m", "epistore", *map(str, words)], check=True, capture_output=True)


def peak_memory(*words):
    """The most private memory, in MB, that a command's processes held together."""
    peak, quiet = 0, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([sys.executable, "-m", "epistore", *map(str, words)], **quiet) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                usage = [each.memory_info() for each in (process, *process.children(recursive=True))]
                peak = max(peak, sum(each.rss - getattr(each, "shared", 0) for each in usage))
            time.sleep(0.01)
    assert process.returncode == 0, words
    return peak / 1e6
