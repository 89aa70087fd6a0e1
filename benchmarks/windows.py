"""Shuffled windows of vectors."""

import epistore
from benchmarks.demos import PerItem, write_demos
from benchmarks.measure import compare_loaders
from epistore.datasets import WindowDataset


def run(folder):
    demos = write_demos(folder / "demos.hdf5", 3000)
    epistore.convert(demos, folder / "demos.zarr")
    ours = WindowDataset(folder / "demos.zarr")
    yield compare_loaders(
        "WindowDataset against arrays in RAM", ours, PerItem(demos), 256, target=6, batches=1000
    )
