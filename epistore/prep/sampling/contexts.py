"""Runs of usable steps, and drawing anchors from them."""

from collections.abc import Callable, Mapping

import numpy as np

from epistore.prep.sampling.windows import WindowIndex
from epistore.schemas.contexts import ContextSpec
from epistore.schemas.fields import Array, Ints

Steering = Mapping[str, Callable[[Ints], Array]]  # for each steering field, its values at some rows
_BLOCK_ROWS = 1 << 18


def usable_runs(starts: Ints, lengths: Ints, steering: Steering, spec: ContextSpec) -> Ints:
    """[runs, 3]: each run's episode (its place in `starts`), first row, and one past its last."""
    if not steering:
        return np.stack([np.arange(len(starts)), starts, starts + lengths], 1)[lengths > 0]
    ends, total = lengths.cumsum(), int(lengths.sum())
    edges = [np.empty((0, 3), np.int64)]  # where a stretch of like steps begins: step, episode, usable
    for first in range(0, total, _BLOCK_ROWS):
        steps = np.arange(max(0, first - 1), min(first + _BLOCK_ROWS, total))  # one before, to compare with
        owners = ends.searchsorted(steps, "right")
        rows = steps + (starts + lengths - ends)[owners]
        values = {name: take(rows).ravel() for name, take in steering.items()}
        usable, labels = _judge(values, spec, len(rows))
        begins = np.any([label[1:] != label[:-1] for label in (owners, usable, *labels)], 0)
        edges.append(np.stack([steps, owners, usable], 1)[np.append(first == 0, begins)])
    steps, owners, usable = np.concatenate(edges).T
    rows = steps + (starts + lengths - ends)[owners]
    return np.stack([owners, rows, rows + np.diff(steps, append=total)], 1).compress(usable > 0, 0)


def _judge(values: Mapping[str, Array], spec: ContextSpec, count: int) -> tuple[Array, list[Array]]:
    """Which steps are usable, and the ids whose change ends a run."""
    usable = np.ones(count, bool)
    ids = [values[n] for n in ("continuity_id", "segment_id") if n in values]
    for name in values.keys() & {"valid", "segment_accepted"}:
        usable &= values[name] != 0
    for own in ids:
        usable &= own >= 0
    if spec.generations is not None:
        usable &= np.isin(values["generations"], spec.generations)
    return usable, ids


class Anchors:
    """Every usable step, numbered as the windows of `index` are. `runs` are ordered by episode."""

    def __init__(self, runs: Ints, spec: ContextSpec) -> None:
        self.owners, first, stop = np.ascontiguousarray(runs.T)
        self.index = WindowIndex.of_spans(first, stop, spec.window)
        self._by_step = spec.uniform_over == "steps"
        self.episodes, leading = np.unique(self.owners, return_index=True)
        self._firsts = np.append(0, (stop - first).cumsum())[leading]
        self._counts = np.diff(self._firsts, append=len(self.index))

    def draw(self, rng: np.random.Generator, count: int, allowance: Ints | None = None) -> Ints:
        """`allowance` has the most draws for each of `episodes`, and must sum to `count` or more."""
        if allowance is not None:
            picks = self._within(rng, count, allowance.copy())
        elif self._by_step:
            return rng.integers(0, len(self.index), count)
        else:
            picks = (rng.random(count) * len(self.episodes)).astype(np.int64)
        steps: Ints = (rng.random(count) * self._counts.take(picks)).astype(np.int64)
        steps += self._firsts.take(picks)
        return steps

    def _within(self, rng: np.random.Generator, count: int, left: Ints) -> Ints:
        """As if drawn one by one from the episodes that still have an allowance."""
        picks: list[int] = []
        while len(picks) < count:
            weights = np.where(left > 0, self._counts if self._by_step else 1, 0)
            for pick in rng.choice(len(left), count - len(picks), p=weights / weights.sum()).tolist():
                if left[pick]:
                    left[pick] -= 1
                    picks.append(pick)
        return np.array(picks)
