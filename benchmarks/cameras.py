"""Converting 1.3 GB of real 84x84 frames from two cameras, and reading windows of them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import zstandard

from benchmarks.demos import PerItem, write_demos
from benchmarks.frames import frames_of, videos
from benchmarks.measure import Result, command, compare_loaders, seconds
from epistore.datasets import WindowDataset
from epistore.jobs.convert.reporting.estimate import measure


def read_and_compress(path, cameras):
    def work(demo):
        compressor = zstandard.ZstdCompressor(level=1)
        return sum(len(compressor.compress(frame)) for name in cameras for frame in demo["obs"][name][()])

    with h5py.File(path) as file, ThreadPoolExecutor(2) as pool:
        return sum(pool.map(work, file["data"].values()))


def run(folder):
    found = list(videos().values())
    cameras = {"front": frames_of(found[0], 84), "wrist": frames_of(found[-1], 84)}
    demos, store = write_demos(folder / "demos.hdf5", 171, cameras=cameras), folder / "demos.zarr"
    size = demos.stat().st_size / 1e6

    def clean():
        shutil.rmtree(store, ignore_errors=True)
        os.sync()

    floor, ours = seconds(
        lambda: read_and_compress(demos, cameras),
        lambda: command("convert", demos, "-o", store),
        before=clean,
    )
    figures = f"{size / ours:.0f} against {size / floor:.0f} MB/s"
    yield Result("convert against reading and zstd-1 alone", figures, floor / ours, 0.7)
    stored = measure(store)[0] / 1e6
    yield Result(
        "store against HDF5", f"{stored:.0f} against {size:.0f} MB", stored / size, 0.8, at_most=True
    )
    theirs = PerItem(demos, cameras)
    yield compare_loaders(
        "WindowDataset against h5py", WindowDataset(store), theirs, 64, target=3, batches=250
    )
