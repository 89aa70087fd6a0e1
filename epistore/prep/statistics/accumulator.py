"""Statistics of a field, from blocks of rows that are summarized apart and merged in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from epistore.prep.statistics.quantiles import Run, quantiles
from epistore.schemas.fields import Array, Ints
from epistore.schemas.stats import QUANTILES, FieldStats

Fetch = Callable[[int, int], Array]
Shelve = Callable[[Array], Fetch]  # keeps a flat array, in memory or not, and gives slices of it back


@dataclass(frozen=True)
class BlockSummary:
    """Per column: the moments of its finite values, and those values as one sorted run."""

    moments: Array  # [5, D]: count, mean, sum of squared deviations, min, max
    values: Array
    ends: Ints
    offsets: Ints  # [D + 1, 2]: where each column starts in `values` and in `ends`


def summarize(block: Array) -> BlockSummary:
    """Summarizes rows [N, D]. Sorting serves twice: it puts NaN and infinity at the edges too."""
    exact = np.float32 if np.can_cast(block.dtype, np.float32) else np.float64
    moments = np.zeros((5, block.shape[1]))
    moments[3], moments[4] = np.inf, -np.inf
    runs = list(_byte_runs(block) if block.dtype in (np.uint8, np.bool_) else _sorted_runs(block, exact))
    for column, run in enumerate(runs):
        if len(run.values):
            moments[:, column] = _moments(run)
    sizes = [(len(run.values), 0 if run.ends is None else len(run.ends)) for run in runs]
    return BlockSummary(
        moments,
        np.concatenate([np.empty(0, exact), *(run.values for run in runs)]),
        np.concatenate([np.empty(0, np.int64), *(run.ends for run in runs if run.ends is not None)]),
        np.cumsum([(0, 0), *sizes], axis=0),
    )


def _byte_runs(block: Array) -> Iterator[Run]:
    for column in block.T:
        counts = np.bincount(column)
        yield Run(np.flatnonzero(counts).astype(np.float32), counts[counts > 0].cumsum())


def _sorted_runs(block: Array, dtype: type[np.floating]) -> Iterator[Run]:
    columns = np.empty(block.shape[::-1], dtype)
    for start in range(0, len(block), 1024):  # a tile at a time stays in the cache
        columns[:, start : start + 1024] = block[start : start + 1024].T
    columns.sort(axis=1)
    for column in columns:
        if not (np.isfinite(column[0]) and np.isfinite(column[-1])):
            column = column[np.isfinite(column)]
        changes = column[1:] != column[:-1]
        if np.count_nonzero(changes) >= len(column) // 4:
            yield Run(column, None)
        else:
            ends = np.append(np.flatnonzero(changes) + 1, len(column))
            yield Run(column[ends - 1], ends)


def _moments(run: Run) -> tuple[float, ...]:
    # Deviations from the middle value are small, so a large offset costs no digits.
    middle = float(run.values[len(run.values) // 2])
    deviations = np.subtract(run.values, middle, dtype=np.float64)
    weights = None if run.ends is None else run.weights()
    count = len(deviations) if run.ends is None else int(run.ends[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        shift = (deviations if weights is None else deviations * weights).sum() / count
        deviations -= shift
        deviations *= deviations
        spread = (deviations if weights is None else deviations * weights).sum()
    return count, middle + shift, spread, float(run.values[0]), float(run.values[-1])


class StatsAccumulator:
    """Merges block summaries: moments by Chan's pairwise update, quantiles from the shelved runs."""

    def __init__(self, width: int, shelve: Shelve) -> None:
        self._shelve = shelve
        self._count, self._mean, self._spread = np.zeros((3, width))
        self._min, self._max = np.full(width, np.inf), np.full(width, -np.inf)
        self._entries = np.zeros(width, np.int64)
        self._blocks: list[tuple[Fetch, Fetch, Ints]] = []

    def add(self, summary: BlockSummary) -> None:
        count, mean, spread, low, high = summary.moments
        share = count / np.maximum(self._count + count, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            gap = mean - self._mean
            self._spread += spread + gap * (gap * (self._count * share))
            self._mean += gap * share
        self._count += count
        self._min, self._max = np.minimum(self._min, low), np.maximum(self._max, high)
        self._entries += np.diff(summary.offsets[:, 0])
        self._blocks.append((self._shelve(summary.values), self._shelve(summary.ends), summary.offsets))

    def result(self, steps: int) -> FieldStats:
        seen = self._count > 0
        found = np.full((len(QUANTILES), len(seen)), np.nan)
        for column in np.flatnonzero(seen).tolist():
            found[:, column] = self._quantiles(column)
        std = np.sqrt(self._spread / np.maximum(self._count, 1))
        low, high, mean, std = np.where(seen, [self._min, self._max, self._mean, std], np.nan)
        return FieldStats(steps, self._count.astype(np.int64), low, high, mean, std, *found)

    def _quantiles(self, column: int) -> Array:
        entries, count = int(self._entries[column]), int(self._count[column])
        return quantiles(partial(self._runs, column), entries, count, [*QUANTILES.values()])

    def _runs(self, column: int) -> Iterator[Run]:
        for values, ends, offsets in self._blocks:
            (first, first_end), (stop, stop_end) = offsets[column : column + 2].tolist()
            if stop > first:
                yield Run(values(first, stop), ends(first_end, stop_end) if stop_end > first_end else None)
