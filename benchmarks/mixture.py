"""A mixture of four stores against one dataset, through a stock DataLoader."""

import itertools

import numpy as np
from torch.utils.data import ConcatDataset, DataLoader

import epistore
from benchmarks.measure import Result, loading, rates
from epistore.datasets import Mixture, ShuffleSampler, WindowDataset

BATCH, EPISODES, STEPS = 256, 500, 180


def robot(path, obs_dim, act_dim):
    rng = np.random.default_rng(0)
    episodes = (
        {"obs": {"state": rng.normal(size=(STEPS, obs_dim))}, "action": rng.normal(size=(STEPS, act_dim))}
        for _ in range(EPISODES)
    )
    epistore.convert(episodes, path, workers=1)
    return WindowDataset(path)


def endless(data, **order):
    loader = DataLoader(data, BATCH, drop_last=True, **order)
    return loading(itertools.chain.from_iterable(itertools.repeat(loader)))


def run(folder):
    alike = {f"arm{number}": robot(folder / f"arm{number}.zarr", 23, 7) for number in range(4)}
    widths = (23, 7), (14, 14), (9, 8), (32, 10)
    unlike = {f"robot{a}": robot(folder / f"robot{a}.zarr", d, a) for d, a in widths}
    one, mixed, padded = alike["arm0"], Mixture(alike), Mixture(unlike, pad_dims=32)
    one_padded = WindowDataset(one.store, pad_dims=32)
    sides = {
        "one": endless(one, shuffle=True),
        "mixed": endless(mixed, shuffle=True),
        "joined": endless(ConcatDataset(alike.values()), shuffle=True),
        "one, sampled": endless(one, sampler=ShuffleSampler(one)),
        "mixed, sampled": endless(mixed, sampler=mixed.sampler()),
        "one, padded": endless(one_padded, sampler=ShuffleSampler(one)),
        "mixed, padded": endless(padded, sampler=padded.sampler()),
    }
    rate = dict(zip(sides, rates(list(sides.values()), BATCH, duration=0.7), strict=True))
    for work, ours, other in (
        ("Mixture of four stores against one dataset, with shuffle=True", "mixed", "one"),
        ("with its sampler, against ShuffleSampler", "mixed, sampled", "one, sampled"),
        ("of four widths, against one dataset that is padded", "mixed, padded", "one, padded"),
    ):
        figures = f"{rate[ours]:,.0f} against {rate[other]:,.0f} items/s"
        yield Result(work, figures, rate[ours] / rate[other], 0.6)
    yield f"ConcatDataset of the four: {rate['joined']:,.0f} items/s; {rate['joined'] / rate['one']:.2f}x"
