"""Random contexts from a store, against torchrl's slices of a memory-mapped buffer."""

import logging

import numpy as np
import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader, IterableDataset
from torchrl.data import LazyMemmapStorage, ReplayBuffer, SliceSampler

import epistore
from benchmarks.measure import Result, loading, rates
from epistore.datasets import ContextDataset, ContextSpec

BATCH = 256


class Slices(IterableDataset):
    """At its quickest: episode ends cached, and whole slices only, so that it pads nothing."""

    def __init__(self, store, folder, slots):
        logging.getLogger("torchrl").setLevel(logging.WARNING)
        arrays = {name.replace("/", "_"): rows for name, rows in store.read(["obs/state", "action"]).items()}
        arrays["episode"] = np.arange(len(store)).repeat(store.episodes.lengths)
        sampler = SliceSampler(slice_len=slots, traj_key="episode", cache_values=True, strict_length=True)
        storage = LazyMemmapStorage(store.steps, scratch_dir=folder / f"torchrl{slots}")
        self.buffer = ReplayBuffer(storage=storage, sampler=sampler, batch_size=BATCH * slots)
        self.buffer.extend(TensorDict({k: torch.from_numpy(v) for k, v in arrays.items()}, store.steps))
        self.slots = slots

    def __iter__(self):
        while True:
            yield self.buffer.sample().reshape(BATCH, self.slots)


def batches(data, workers):
    if not workers:
        return iter(data)
    options = {"collate_fn": ContextDataset.passthrough_collate_fn, "multiprocessing_context": "fork"}
    return iter(DataLoader(data, None, num_workers=workers, **options))


def run(folder):
    rng = np.random.default_rng(0)
    episodes = (
        {"obs": rng.random((180, 23), "f4"), "action": rng.random((180, 7), "f4")} for _ in range(3000)
    )
    epistore.convert(episodes, folder / "data.zarr")
    store = epistore.open(folder / "data.zarr")
    for slots in (16, 65):
        sides = ContextDataset(store, ContextSpec(2, slots - 1), BATCH), Slices(store, folder, slots)
        for workers in (0, 2):
            mine, other = rates([loading(batches(side, workers)) for side in sides], BATCH)
            work = f"ContextDataset against SliceSampler, {slots} slots, {workers} workers"
            yield Result(work, f"{mine:,.0f} against {other:,.0f} contexts/s", mine / other, 3)
