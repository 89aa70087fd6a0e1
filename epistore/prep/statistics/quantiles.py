"""Exact quantiles of a column that is held as sorted runs, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from epistore.schemas.fields import Array, Ints

MERGE_ENTRIES = 1 << 21  # up to this many, a column's runs are held in memory together
_PROBES = 256
_THINNING = 64  # a sample takes one in this many entries, and the fences one in this many of the sample


class Run(NamedTuple):
    """Sorted finite values. With `ends`, values are distinct and `ends[i]` counts all up to the i-th."""

    values: Array
    ends: Ints | None

    def count_up_to(self, probes: Array) -> Ints:
        return self.count_before(self.values.searchsorted(probes, "right"))

    def count_before(self, places: Ints) -> Ints:
        if self.ends is None:
            return places
        return np.where(places > 0, self.ends[places - 1], 0)

    def part(self, start: int, stop: int) -> "Run":
        if self.ends is None:
            return Run(self.values[start:stop], None)
        before = self.ends[start - 1] if start else 0
        return Run(self.values[start:stop], self.ends[start:stop] - before)

    def weights(self) -> Ints:
        return np.ones(len(self.values), np.int64) if self.ends is None else np.diff(self.ends, prepend=0)


def quantiles(runs: Callable[[], Iterable[Run]], entries: int, count: int, shares: Sequence[float]) -> Array:
    """What `np.quantile` gives for the `count` values that the runs hold in `entries` entries."""
    places = (count - 1) * np.asarray(shares)
    below = np.floor(places).astype(np.int64)
    ranks = np.concatenate([below, np.minimum(below + 1, count - 1)])
    found = _select(list(runs()), ranks) if entries <= MERGE_ENTRIES else _search(runs, ranks)
    low, high = np.split(found.astype(np.float64), 2)
    part = places - below
    return np.asarray(np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part)) + 0.0)


def _select(runs: list[Run], ranks: Ints) -> Array:
    """Cuts all runs at the same fences, and merges only the parts in which a rank lies."""
    if len(runs) == 1:
        return _merge(runs, ranks)
    sample = np.sort(np.concatenate([run.values[::_THINNING] for run in runs]))
    fences = np.array([-np.inf, *sample[::_THINNING], np.inf], sample.dtype)
    cuts = [run.values.searchsorted(fences, "right") for run in runs]
    counts = np.sum([run.count_before(places) for run, places in zip(runs, cuts, strict=True)], axis=0)
    stretches = counts.searchsorted(ranks, "right") - 1  # each by the fence that it starts at
    found = np.empty(len(ranks), sample.dtype)
    for fence in set(stretches.tolist()):
        parts = [run.part(places[fence], places[fence + 1]) for run, places in zip(runs, cuts, strict=True)]
        inside = stretches == fence
        found[inside] = _merge(parts, ranks[inside] - counts[fence])
    return found


def _merge(runs: list[Run], ranks: Ints) -> Array:
    if len(runs) == 1:
        values, ends = runs[0]
        return values[ranks if ends is None else ends.searchsorted(ranks, "right")]
    values = np.concatenate([run.values for run in runs])
    if all(run.ends is None for run in runs):
        values.sort()
        return values[ranks]
    order = values.argsort()
    ends = np.concatenate([run.weights() for run in runs])[order].cumsum()
    return values[order[ends.searchsorted(ranks, "right")]]


def _search(runs: Callable[[], Iterable[Run]], ranks: Ints) -> Array:
    """Bisects over the floats themselves: the value of rank k is the least with more than k up to it.

    Numbering the floats in order makes that exact, in one round for each byte of the dtype.
    """
    dtype = next(iter(runs())).values.dtype
    integer = np.dtype(f"i{dtype.itemsize}")

    def floats(numbers: Sequence[Sequence[int]] | Sequence[int]) -> Array:
        signed = np.array(numbers, integer)
        return np.asarray(np.copysign(np.abs(signed).view(dtype), signed.astype(dtype)))

    top = int(np.array(np.finfo(dtype).max).view(integer))
    bounds = [(-top - 1, top)] * len(ranks)  # the answer is above the first and at most the second
    while any(high - low > 1 for low, high in bounds):
        grid = [[low + (high - low) * i // _PROBES for i in range(_PROBES + 1)] for low, high in bounds]
        probes, counts = floats(grid), np.zeros((len(ranks), _PROBES + 1), np.int64)
        for run in runs():
            counts += run.count_up_to(probes)
        firsts = (counts > ranks[:, None]).argmax(1)
        bounds = [(row[first - 1], row[first]) for row, first in zip(grid, firsts, strict=True)]
    return floats([high for _, high in bounds])
