"""Every loader on the same camera windows: two frames from each of two cameras, and sixteen actions."""

import contextlib
import gc
import itertools
import operator
import os
import shutil
import time
from collections import deque
from functools import partial

import cramjam
import numpy as np
import simplejpeg
from torch.utils.data import DataLoader

import epistore
from benchmarks.demos import write_demos
from benchmarks.frames import frames_of, videos
from benchmarks.measure import Result, loading, peer_batches, rates
from benchmarks.readers import Arrays, Slices, whole
from epistore.datasets import WindowDataset
from epistore.jobs.convert.reporting.estimate import measure
from peers.scripts.entry import batches_of

BATCH, CAMERAS, COLD_BATCHES = 64, ["front", "wrist"], 5
OURS = {"epistore, raw": "raw", "epistore, lossless": "lossless", "epistore, JPEG": "jpeg"}


def write(folder, side, demos):
    found = list(videos().values())
    cameras = {"front": frames_of(found[0], side), "wrist": frames_of(found[-1], side)}
    paths = {
        "robomimic, raw": write_demos(folder / "raw.hdf5", demos, cameras=cameras),
        "robomimic, gzip": write_demos(
            folder / "gzip.hdf5", demos, cameras=cameras, compression="gzip", chunks=(1, side, side, 3)
        ),
    }
    for name, mode in OURS.items():
        epistore.convert(
            paths["robomimic, raw"], paths.setdefault(name, folder / f"{mode}.zarr"), images=mode
        )
    epistore.export(paths["epistore, raw"], paths.setdefault("LeRobot", folder / "lerobot"), to="lerobot")
    store = paths["epistore, lossless"]
    return paths | {"torchrl": folder / "torchrl", "tensorstore": store, "zarr-python": store}


@contextlib.contextmanager
def loader(name, path, slices, workers):
    """One at a time, since workers that fetch ahead would take the cores from the next."""
    if name in OURS:
        yield loading(batches_of(WindowDataset(path), BATCH, workers))
    elif name == "torchrl":
        yield loading(iter(DataLoader(slices, None, num_workers=workers)))
    elif name in ("tensorstore", "zarr-python"):
        data = Arrays(name, path, CAMERAS, epistore.open(path).windows)
        options = {"multiprocessing_context": "forkserver"} if workers else {}  # neither survives a fork
        yield loading(batches_of(data, BATCH, workers, collate_fn=whole, **options))
    else:
        with peer_batches(
            name.partition(",")[0].lower(), path.parent, "windows", path, BATCH, workers
        ) as load:
            yield load


def warm_rate(load, path):
    """The better of two spells, with the files in the page cache."""
    for file in filter(os.path.isfile, [path, *path.rglob("*")]):
        file.read_bytes()
    load(4)
    found = []
    for _ in range(2):
        started, batches = time.perf_counter(), 0
        while (taken := time.perf_counter() - started) < 1.2:
            load(4)
            batches += 4
        found.append(batches * BATCH / taken)
    return max(found)


def cold_rate(side, path):
    """The first batches after the page cache has lost the files, but for what one batch has mapped."""
    side(1)
    os.sync()
    for file in filter(os.path.isfile, [path, *path.rglob("*")]):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started = time.perf_counter()
    side(COLD_BATCHES)
    return COLD_BATCHES * BATCH / (time.perf_counter() - started)


def limit(path):
    """Items a second on one core if nothing but the copy or the codec counted."""
    store, rng, batches = epistore.open(path), np.random.default_rng(0), [[] for _ in range(32)]
    for name in (f"obs/{camera}" for camera in CAMERAS):
        batch = np.empty((2 * BATCH, *store.fields[name].shape), np.uint8)
        encoding = store.manifest.encodings[name]
        frames = store.read(name)[name] if encoding == "raw" else None
        for calls in batches:
            rows = rng.integers(0, store.steps, len(batch))
            if encoding == "raw":
                calls.append(partial(frames.take, rows, 0, batch, "clip"))
            else:
                calls += map(partial(bare_call, encoding), store.column(name).encoded(rows), batch)

    def load(count):
        for calls in itertools.islice(itertools.cycle(batches), count):
            deque(map(operator.call, calls), 0)

    return rates([load], BATCH, duration=0.3)[0]


def bare_call(encoding, data, frame):
    """The one native call that decodes a frame."""
    data, target = memoryview(bytes(data)), frame.ravel().data
    if encoding == "jpeg":
        return partial(simplejpeg.decode_jpeg, data, buffer=target)
    if len(data) > len(target):  # the frame is stored as it is, after a header
        return partial(target.__setitem__, slice(None), data[-len(target) :])
    return partial(cramjam.lz4.decompress_block_into, data[24:], target, len(target))


def lossless_against_torchrl(side, path, slices):
    """Without workers, and in turn."""
    with loader("epistore, lossless", path, slices, 0) as ours, loader("torchrl", path, slices, 0) as theirs:
        mine, other = rates([ours, theirs], BATCH, rounds=5, duration=1)
    work = f"lossless {side}x{side} against torchrl's raw maps"
    return Result(work, f"{mine:,.0f} against {other:,.0f} items/s", mine / other, 0.8)


def run(folder):
    for side, demos in ((84, 40), (224, 12)):
        (own := folder / str(side)).mkdir()
        paths = write(own, side, demos)
        slices = Slices(epistore.open(paths["epistore, lossless"]), CAMERAS, paths["torchrl"], BATCH)
        yield lossless_against_torchrl(side, paths["epistore, lossless"], slices)
        yield f"{side}x{side}, items/s"
        yield "| Loader | 0 workers | 2 workers | Cold | Limit, one core | MB on disk |"
        for name, path in paths.items():
            with loader(name, path, slices, 0) as load:
                cold, alone = cold_rate(load, path), warm_rate(load, path)
            with loader(name, path, slices, 2) as load:
                figures = [f"{rate:,.0f}" for rate in (alone, warm_rate(load, path), cold)]
            del load
            gc.collect()
            bound = f"{limit(path):,.0f}" if name in OURS else ""
            yield f"| {name} | {' | '.join(figures)} | {bound} | {measure(path)[0] / 1e6:,.0f} |"
        shutil.rmtree(own)
