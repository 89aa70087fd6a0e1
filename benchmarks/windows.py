"""Shuffled windows of vectors, in whole batches and one item at a time."""

import os
from unittest import mock

import numpy as np
from torch.utils.data import ConcatDataset, DataLoader

import epistore
from benchmarks.demos import PerItem, write_demos
from benchmarks.measure import compare_loaders, loading, rates
from epistore.datasets import WindowDataset

BATCH = 256
SMALL, LARGE = 3000, 14_000  # demos. In the second, observations and actions are each past 64 MiB.


class OwnItems(WindowDataset):
    def __getitem__(self, index):
        return super().__getitem__(index)


def gathers(data):
    """The limit: NumPy takes a batch from the arrays in RAM, with no loader, edges, mask or tensors."""
    rng, offsets = np.random.default_rng(0), np.arange(16)
    while True:
        rows = rng.integers(len(data.obs) - 16, size=(BATCH, 1)) + offsets
        yield data.obs.take(rows[:, :2], 0), data.action.take(rows, 0)


def shuffled(data):
    while True:
        yield from DataLoader(data, BATCH, True, drop_last=True)


def limit(ours, theirs):
    mine, most = rates([loading(shuffled(ours)), loading(gathers(theirs))], BATCH)
    return f"against a batched NumPy gather: {mine:,.0f} against {most:,.0f} items/s; {mine / most:.2f}x"


def sides(folder, count):
    demos = write_demos(folder / f"{count}.hdf5", count)
    epistore.convert(demos, folder / f"{count}.zarr")
    return WindowDataset(folder / f"{count}.zarr"), PerItem(demos)


def run(folder):
    ours, theirs = sides(folder, SMALL)
    yield compare_loaders("WindowDataset against arrays in RAM", ours, theirs, BATCH, 9, batches=1000)
    yield limit(ours, theirs)
    for work, items in (
        ("in a ConcatDataset", ConcatDataset([ours])),
        ("in a subclass", OwnItems(ours.store)),
    ):
        yield compare_loaders(f"one item at a time, {work}", items, theirs, BATCH, 0.6, batches=300)

    ours, theirs = sides(folder, LARGE)
    with mock.patch.dict(os.environ, EPISTORE_CACHE_DIR=str(folder / "cache")):
        yield compare_loaders("vectors past 64 MiB", ours, theirs, BATCH, 9, batches=1000)
        yield limit(ours, theirs)
    with mock.patch.dict(os.environ, EPISTORE_CACHE_VECTOR_BYTES="0"):
        mapped = compare_loaders("", WindowDataset(ours.store), theirs, BATCH, 0, batches=400)
    yield f"the same with no cache: {mapped.figures}; {mapped.ratio:.2f}x"
