"""Every loader on the same camera windows: two frames from each of two cameras, and sixteen actions."""

import contextlib
import os
import shutil
import time

import numpy as np
from torch.utils.data import DataLoader

import epistore
from benchmarks.demos import write_demos
from benchmarks.frames import frames_of, videos
from benchmarks.measure import loading, peer_batches, rates
from benchmarks.readers import Arrays, Slices, whole
from epistore.datasets import WindowDataset
from epistore.jobs.estimate import measure
from epistore.store import codecs
from peers.scripts.entry import batches_of

BATCH, CAMERAS, COLD_BATCHES = 64, ["front", "wrist"], 10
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


def loaders(stack, folder, paths, slices, workers):
    sides = {name: loading(batches_of(WindowDataset(paths[name]), BATCH, workers)) for name in OURS}
    sides["torchrl"] = loading(iter(DataLoader(slices, None, num_workers=workers)))
    for name, library in (("tensorstore", "tensorstore"), ("zarr-python", "zarr")):
        data = Arrays(library, paths[name], CAMERAS, epistore.open(paths[name]).windows)
        options = {"multiprocessing_context": "spawn"} if workers else {}  # neither survives a fork
        sides[name] = loading(batches_of(data, BATCH, workers, collate_fn=whole, **options))
    for name in ("robomimic, raw", "robomimic, gzip", "LeRobot"):
        peer = name.partition(",")[0].lower()
        sides[name] = stack.enter_context(peer_batches(peer, folder, "windows", paths[name], BATCH, workers))
    return sides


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
    store, rng = epistore.open(path), np.random.default_rng(0)
    encoding, sides = store.manifest.encodings["obs/front"], []
    for name in (f"obs/{camera}" for camera in CAMERAS):
        rows, shape = rng.integers(0, store.steps, 1024), store.fields[name].shape
        batch = np.empty((2 * BATCH, *shape), np.uint8)
        if encoding == "raw":
            sides.append((store.read(name)[name], batch))
        else:
            sides.append(([bytes(data) for data in store.column(name).encoded(rows)], batch))

    def load(batches):
        for frames, batch in sides * batches:
            rows = rng.integers(0, len(frames), len(batch))
            if encoding == "raw":
                frames.take(rows, 0, batch, "clip")
                continue
            decode = codecs.decoder(encoding, batch.shape[1:])
            for row, target in zip(rows.tolist(), batch.reshape(len(batch), -1), strict=True):
                decode(frames[row], target.data)

    return rates([load], BATCH, duration=0.3)[0]


def run(folder):
    for side, demos in ((84, 40), (224, 12)):
        (own := folder / str(side)).mkdir()
        paths, found = write(own, side, demos), {}
        slices = Slices(epistore.open(paths["epistore, lossless"]), CAMERAS, paths["torchrl"], BATCH)
        for workers in (0, 2):
            with contextlib.ExitStack() as stack:
                sides = loaders(stack, own, paths, slices, workers)
                if not workers:
                    found["cold"] = [cold_rate(load, paths[name]) for name, load in sides.items()]
                found[workers] = rates(
                    list(sides.values()), BATCH, rounds=2, duration=0.7, least=8 + 8 * workers
                )
                names, sides = list(sides), None
        yield f"{side}x{side}, items/s\n| Loader | 0 workers | 2 workers | Cold | Limit, one core | MB on disk |"
        for place, name in enumerate(names):
            figures = [f"{found[column][place]:,.0f}" for column in (0, 2, "cold")]
            bound = f"{limit(paths[name]):,.0f}" if name in OURS else ""
            yield f"| {name} | {' | '.join(figures)} | {bound} | {measure(paths[name])[0] / 1e6:,.0f} |"
        shutil.rmtree(own)
