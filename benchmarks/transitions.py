"""Random batches of transitions, against d3rlpy's replay buffer on the same file."""

import os
from unittest import mock

import h5py
import numpy as np
import torch
from torch.utils.data import ConcatDataset

import epistore
from benchmarks.measure import Result, compare_loaders, loading, peer_batches, rates
from epistore.datasets import TransitionDataset

STEPS, EPISODE, BATCH = 1_000_000, 1000, 256  # with the widths below, the size of D4RL's HalfCheetah
OBS_DIM, ACT_DIM = 17, 6


def write_d4rl(path):
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file["observations"] = rng.standard_normal((STEPS, OBS_DIM), np.float32)
        file["actions"] = rng.standard_normal((STEPS, ACT_DIM), np.float32)
        file["rewards"] = rng.standard_normal(STEPS, np.float32)
        file["terminals"] = np.arange(STEPS) % EPISODE == EPISODE - 1
        file["timeouts"] = np.zeros(STEPS, bool)


class PerItem(torch.utils.data.Dataset):
    """Every value of every transition, computed beforehand and held in RAM."""

    def __init__(self, data):
        self.columns = {key: values.numpy() for key, values in data.batch(np.arange(len(data))).items()}

    def __len__(self):
        return len(self.columns["obs"])

    def __getitem__(self, index):
        return {key: torch.from_numpy(values[index, ...]) for key, values in self.columns.items()}


def random_batches(data):
    """Drawn with replacement, as d3rlpy draws them."""
    while True:
        yield data.batch(torch.randint(len(data), (BATCH,)).numpy())


def run(folder):
    with mock.patch.dict(os.environ, EPISTORE_CACHE_DIR=str(folder / "cache")):  # obs is past 64 MiB
        yield from compare(folder)


def compare(folder):
    log, store = folder / "log.hdf5", folder / "log.zarr"
    write_d4rl(log)
    epistore.convert(log, store, windows=False)
    items, in_ram = ConcatDataset([TransitionDataset(store)]), PerItem(TransitionDataset(store))
    work = "one item at a time, in a ConcatDataset, against arrays in RAM"
    yield compare_loaders(work, items, in_ram, BATCH, 0.6, 200)
    for n_step in (1, 3):
        ours = loading(random_batches(TransitionDataset(store, n_step)))
        with peer_batches("d3rlpy", folder, "sample", log, n_step, BATCH) as theirs:
            mine, other = rates([ours, theirs], BATCH, duration=0.5)
        work = f"TransitionDataset against d3rlpy's sample_transition_batch, n_step {n_step}"
        yield Result(work, f"{mine:,.0f} against {other:,.0f} items/s", mine / other, 3)
