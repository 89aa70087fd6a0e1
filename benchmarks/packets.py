"""Stores of video against the LeRobot dataset they come from: size, converting, and windows a second."""

import contextlib
import shutil
import statistics
import time
from functools import partial

from torch.utils.data import DataLoader

import peers
from benchmarks.frames import REAL_DATA
from benchmarks.measure import NotMeasured, Result, command, loading, peer_batches, seconds
from epistore.datasets import ShuffleSampler, WindowDataset
from epistore.jobs.convert.reporting.estimate import measure
from epistore.store.memory.threads import usable_cores

CAMERA = REAL_DATA / "lerobot/v21-g1-partial/videos/chunk-000/observation.images.cam_high"
BATCH, COPIES = 32, 8
BLOCK, BLOCKS = 32, 16  # whose cache holds an eighth of the frames, so that no epoch lives on the one before
PEER_BATCHES = 24
ROUNDS = 5  # in which the sides take turns, each with the number of workers that was best for it


def recorded(folder):
    """Real 640x480 frames as LeRobot's own writer encodes them, several times over."""
    if not (CAMERA.is_dir() and peers.interpreter("lerobot").exists()):
        raise NotMeasured(f"it needs {CAMERA}, and LeRobot, which `make bench` sets up.")
    with contextlib.chdir(folder):
        peers.run("lerobot", "record", folder / "once", *sorted(CAMERA.glob("*.mp4")))
        peers.run("lerobot", "repeat", folder / "once", folder / "source", COPIES)
    return folder / "source"


def steady_rate(load, batches):
    """Windows a second once the workers are under way. A block shuffle then begins on new runs."""
    load(BLOCKS)
    started = time.perf_counter()
    load(batches)
    return batches * BATCH / (time.perf_counter() - started)


def our_rate(store, batches, workers, **order):
    data = WindowDataset(store)
    loader = DataLoader(data, BATCH, sampler=ShuffleSampler(data, **order), num_workers=workers)
    return steady_rate(loading(iter(loader)), batches)


def peer_rate(peer, source, workers):
    with peer_batches(peer, source.parent, "windows", source, BATCH, workers) as load:
        return steady_rate(load, PEER_BATCHES)


def converting(source, jpeg, kept):
    sides = [
        lambda: command("convert", source, "-o", jpeg, "--images", "jpeg", "--overwrite"),
        lambda: command("convert", source, "-o", kept, "--images", "video", "--overwrite"),
    ]
    slow, quick = seconds(*sides, rounds=1)
    figures = f"{quick:.1f} against {slow:.1f} s"
    return Result("convert with packets kept against JPEG", figures, slow / quick, 5)


def size(work, store, source, target):
    mine, other = measure(store)[0], measure(source)[0]
    return Result(work, f"{mine / 1e6:.1f} against {other / 1e6:.1f} MB", mine / other, target, at_most=True)


def run(folder):
    source, cores = recorded(folder), usable_cores()
    jpeg, kept, small = (folder / f"{name}.zarr" for name in ("jpeg", "kept", "small"))
    yield converting(source, jpeg, kept)
    shutil.rmtree(jpeg)
    yield size("size with packets kept against the source's", kept, source, 1.05)
    command("convert", source, "-o", small, "--images", "video", "--resize", "224x224")
    yield size("size at 224x224 against the source's", small, source, 0.4)

    peer_workers = max((0, cores, 2 * cores), key=partial(peer_rate, "lerobot", source))
    readings = [
        ("shuffled windows", partial(our_rate, kept, 48), 2),
        ("block-shuffled windows", partial(our_rate, kept, 6 * BLOCKS, block=BLOCK, blocks=BLOCKS), 4),
        ("shuffled windows at 224x224", partial(our_rate, small, 144), 8),
    ]
    sides = [partial(peer_rate, "lerobot", source, peer_workers)]
    sides += [partial(rate, max((0, cores), key=rate)) for _, rate, _ in readings]
    rounds = [[side() for side in sides] for _ in range(ROUNDS)]
    other, *ours = map(statistics.median, zip(*rounds, strict=True))
    for (work, _, target), mine in zip(readings, ours, strict=True):
        figures = f"{mine:,.0f} against {other:,.0f} items/s"
        yield Result(f"{work} against LeRobotDataset", figures, mine / other, target)
    lance = max(peer_rate("lancedb", source, workers) for workers in (0, cores))
    yield f"shuffled windows of lerobot-lancedb: {lance:,.0f} items/s; {lance / other:.2f}x LeRobotDataset"
