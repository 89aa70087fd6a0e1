"""What language costs: a dataset with `task=True` against the same one without."""

import itertools

import numpy as np
from torch.utils.data import DataLoader

import epistore
from benchmarks.measure import Result, loading, rates
from epistore.datasets import WindowDataset

EPISODES, STEPS, BATCH = 500, 200, 256


def episodes(by_step):
    rng = np.random.default_rng(0)
    for number in range(EPISODES):
        tasks = [f"put block {number % 40} in bowl {step // 50}" for step in range(STEPS)]
        vectors = {key: rng.normal(size=(STEPS, 14)).astype(np.float32) for key in ("obs", "action")}
        yield vectors | {"task": tasks if by_step else tasks[0]}


def loader(store, **options):
    batches = DataLoader(WindowDataset.chunks(store, 16, 2, **options), BATCH, shuffle=True, drop_last=True)
    return loading(itertools.chain.from_iterable(itertools.repeat(batches)))


def run(folder):
    for unit in ("episode", "step"):
        store = folder / f"{unit}.zarr"
        epistore.convert(list(episodes(unit == "step")), store)
        spoken, plain = rates([loader(store, task=True), loader(store)], BATCH)
        figures = f"{spoken:,.0f} against {plain:,.0f} items/s"
        yield Result(f"task=True against none, with a task for each {unit}", figures, spoken / plain, 0.8)
