"""How each dimension's values are spread: its histogram, and whether it is constant or has outliers."""

import numpy as np

from epistore.jobs.inspect.checks.passes import Block, dimensions
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import Finding
from epistore.schemas.stats import FieldStats

BINS = 40
_TINY = 1e-4  # a range that Diffusion Policy and robomimic take for none
_SQUASHED = 0.05
_FEW_STEPS = 300  # up to here, a single outlier moves q99


class Spread:
    """Of one field. `range` and `bulk` have each dimension's whole width, and that without its tails."""

    def __init__(self, field: Field, stats: FieldStats, episodes: int) -> None:
        self.field, self.stats = field, stats
        with np.errstate(over="ignore"):
            self.range: Array = np.nan_to_num(stats.max - stats.min)
        is_long = stats.count > _FEW_STEPS
        self.bulk: Array = np.nan_to_num(stats.q99 - stats.q01 if is_long else stats.q90 - stats.q10)
        least_bulk = (_SQUASHED if is_long else 0.4 * _SQUASHED) * self.range
        self.is_constant = self.range < _TINY
        is_squashed = (self.bulk < least_bulk) & ~self.is_constant
        self._is_stuck = is_squashed & (stats.q99 - stats.q01 < _TINY * self.range)
        self._has_outliers = is_squashed & ~self._is_stuck & (self.bulk > _TINY * self.range)
        self._extremes = np.where(stats.max - stats.q50 > stats.q50 - stats.min, stats.max, stats.min)

        self.counts = np.zeros((field.width, BINS), np.int64)
        self.moves = np.zeros(episodes, bool)
        self._reach = np.zeros(episodes, np.float32)  # from the median, as a share of the range
        self._travel = np.zeros(field.width)
        self._places: dict[int, tuple[int, int]] = {}  # by dimension, the episode and step of its extreme

    def see(self, block: Block) -> None:
        values = block.values[self.field.name][block.lead :]
        owners, steps = block.owners[block.lead :], block.steps[block.lead :]
        self._count(values)
        changes = np.abs(block.changes(self.field.name))
        self._travel += changes.sum(0)
        self.moves[block.owners[changes.any(1)]] = True
        with np.errstate(invalid="ignore", over="ignore"):
            reach = np.abs(values - self.stats.q50) / np.where(self.is_constant, np.inf, self.range)
        np.maximum.at(self._reach, owners, np.nan_to_num(reach, posinf=0).max(1))
        for column in set(np.flatnonzero(self._has_outliers | self._is_stuck).tolist()) - self._places.keys():
            rows = np.flatnonzero(values[:, column] == self._extremes[column])
            if len(rows):
                self._places[column] = int(owners[rows[0]]), int(steps[rows[0]])

    def _count(self, values: Array) -> None:
        """Adds to the histograms of all dimensions at once, as if they stood end to end."""
        with np.errstate(invalid="ignore", over="ignore"):
            bins = (values - self.stats.min) * (BINS / np.where(self.range > 0, self.range, 1))
            bins = np.minimum(bins, BINS - 1).astype(np.int64) + BINS * np.arange(self.field.width)
        bins = bins[np.isfinite(values)].clip(0, self.counts.size - 1)
        self.counts += np.bincount(bins, minlength=self.counts.size).reshape(self.counts.shape)

    @property
    def usual_change(self) -> Array:
        return self._travel / max(1, self.stats.count)

    @property
    def is_switch(self) -> Array:
        """Dimensions that rest at two levels, as a gripper does."""
        return np.asarray(np.sort(self.counts, 1)[:, -4:].sum(1) >= 0.85 * self.counts.sum(1))

    def findings(self, episodes: Episodes) -> list[Finding]:
        field = self.field
        found = []
        if len(columns := np.flatnonzero(self.is_constant & (self.stats.finite > 1))):
            how = f"varies by less than {_TINY:g}" if self.range[columns].any() else "never changes"
            found.append(Finding("constant", "warning", f"{dimensions(field, columns)}: {how}.", field.name))
        if len(columns := np.flatnonzero(self._is_stuck)):
            episode, step = self._places[int(columns[0])]
            where = dimensions(field, columns)
            what = f"has a rare value at step {step} of {where}: q01 and q99 are all but equal."
            found.append(Finding.at("nearly_constant", episodes, episode, what, field.name, step))
        for column in np.flatnonzero(self._has_outliers).tolist():
            episode, step = self._places[column]
            what = (
                f"has {self._extremes[column]:.4g} at step {step} of {dimensions(field, [column])}: "
                f"most values get {self.bulk[column] / self.range[column]:.1%} of the min-max range."
            )
            found.append(Finding.at("outlier", episodes, episode, what, field.name, step))
        reach = self._reach[episodes.lengths > 0]
        is_usual = len(reach) > 3 and self.moves.mean() > 0.7  # a gripper that seldom closes is no fault
        if not self._places and is_usual and np.quantile(reach, 0.7, method="lower") < _SQUASHED:
            what = f"has {field.name} on another scale than most episodes, as if in other units."
            for episode in np.flatnonzero(self._reach > 0.4).tolist():
                found.append(Finding.at("scale", episodes, episode, what, field.name))
        return found
