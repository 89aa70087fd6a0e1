"""How each dimension's values are spread: its histogram, and whether it is constant or nearly so."""

import numpy as np

from epistore.jobs.inspect.checks.passes import Block, dimensions
from epistore.jobs.inspect.checks.yardstick import TINY
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import REMEDIES, Finding
from epistore.schemas.stats import FieldStats

BINS = 40


class Spread:
    """Of one field. `range` has each dimension's width, and `moves` the episodes in which any changes."""

    def __init__(self, field: Field, stats: FieldStats, episodes: int) -> None:
        self.field, self.stats = field, stats
        with np.errstate(over="ignore"):
            self.range: Array = np.nan_to_num(stats.max - stats.min)
        self.is_constant = self.range < TINY
        self._is_stuck = (stats.q99 - stats.q01 <= TINY * np.minimum(self.range, 1)) & ~self.is_constant
        self._extremes = np.where(stats.max - stats.q50 > stats.q50 - stats.min, stats.max, stats.min)

        self.counts = np.zeros((field.width, BINS), np.int64)
        self.moves = np.zeros(episodes, bool)
        self._places: dict[int, tuple[int, int]] = {}  # by dimension, the episode and step of its extreme

    def see(self, block: Block) -> None:
        values = block.values[self.field.name][block.lead :]
        owners, steps = block.owners[block.lead :], block.steps[block.lead :]
        self._count(values)
        self.moves[block.owners[block.changes(self.field.name).any(1)]] = True
        for column in set(np.flatnonzero(self._is_stuck).tolist()) - self._places.keys():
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

    def findings(self, episodes: Episodes) -> list[Finding]:
        field = self.field
        found = []
        if len(columns := np.flatnonzero(self.is_constant & (self.stats.finite > 1))):
            where = dimensions(field, columns)
            if self.range[columns].any():
                message = f"The values of {where} vary by less than {TINY:g}."
            else:
                message = f"The values of {where} never change."
            found.append(Finding("constant", "warning", message, field.name, remedy=REMEDIES["constant"]))
        if len(columns := np.flatnonzero(self._is_stuck)):
            episode, step = self._places[int(columns[0])]
            shown = episodes.source_step(episode, step)
            where = dimensions(field, columns)
            what = f"has a rare value at step {shown} of {where}, which is otherwise all but constant."
            found.append(Finding.at("nearly_constant", episodes, episode, what, field.name, step))
        return found
