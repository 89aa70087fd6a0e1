"""Shuffled windows of vectors."""

from unittest import mock

import epistore
from benchmarks.demos import PerItem, write_demos
from benchmarks.measure import compare_loaders
from epistore.datasets import WindowDataset


def run(folder):
    demos = write_demos(folder / "demos.hdf5", 3000)
    epistore.convert(demos, folder / "demos.zarr")
    ours = WindowDataset(folder / "demos.zarr")
    with mock.patch("epistore.batches.vectors.vector.PRIVATE_BYTES", 0):
        mapped = compare_loaders("", ours, PerItem(demos), 256, target=0, batches=400)
    yield f"from the maps alone, as for vectors past 64 MiB: {mapped.figures}; {mapped.ratio:.2f}x"
    yield compare_loaders(
        "WindowDataset against arrays in RAM", ours, PerItem(demos), 256, target=6, batches=1000
    )
