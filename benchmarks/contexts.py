"""Random contexts from a store, against torchrl's slices of a memory-mapped buffer."""

import logging

import numpy as np
import torch
from tensordict import TensorDict
from torchrl.data import LazyMemmapStorage, ReplayBuffer, SliceSampler

import epistore
from benchmarks.measure import Result, loading, rates
from epistore.datasets import ContextDataset, ContextSpec

BATCH = 256


def slices(store, folder, slots):
    """At its quickest: episode ends cached, and whole slices only, so that it pads nothing."""
    logging.getLogger("torchrl").setLevel(logging.WARNING)
    arrays = store.read(["obs/state", "action"]) | {
        "episode": np.arange(len(store)).repeat(store.episodes.lengths)
    }
    sampler = SliceSampler(slice_len=slots, traj_key="episode", cache_values=True, strict_length=True)
    storage = LazyMemmapStorage(store.steps, scratch_dir=folder / f"torchrl{slots}")
    buffer = ReplayBuffer(storage=storage, sampler=sampler, batch_size=BATCH * slots)
    buffer.extend(
        TensorDict({k.replace("/", "_"): torch.from_numpy(v) for k, v in arrays.items()}, store.steps)
    )
    while True:
        yield buffer.sample().reshape(BATCH, slots)


def run(folder):
    rng = np.random.default_rng(0)
    episodes = (
        {"obs": rng.random((180, 23), "f4"), "action": rng.random((180, 7), "f4")} for _ in range(3000)
    )
    epistore.convert(episodes, folder / "data.zarr")
    store = epistore.open(folder / "data.zarr")
    for slots in (16, 65):
        ours = iter(ContextDataset(store, ContextSpec(2, slots - 1), BATCH))
        mine, other = rates([loading(ours), loading(slices(store, folder, slots))], BATCH)
        figures = f"{mine:,.0f} against {other:,.0f} contexts/s"
        yield Result(f"ContextDataset against SliceSampler, {slots} slots", figures, mine / other, 2)
