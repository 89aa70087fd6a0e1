"""Values far from the usual ones: whole episodes in other units, and single outliers."""

from typing import NamedTuple

import numpy as np

from epistore.jobs.inspect.checks.passes import Block, Places, dimensions
from epistore.jobs.inspect.checks.yardstick import FAR, FEW_STEPS, TINY, Yardstick
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding, most_places
from epistore.schemas.stats import FieldStats

_SMALL = 0.05  # of the usual magnitude
_LEAST_STEPS = 20


class Scale:
    """Finds the episodes whose values in one field are far larger or far smaller than the others'."""

    def __init__(self, usual: Yardstick, episodes: Episodes) -> None:
        self._usual, self._episodes = usual, episodes
        self._large_steps, self._small_steps = np.zeros((2, len(episodes)), np.int64)

    def see(self, block: Block) -> None:
        usual, moving = self._usual, self._usual.is_moving
        if not moving.any():
            return
        values = block.values[usual.field.name][block.lead :, moving].astype(float)
        owners = block.owners[block.lead :]
        is_far = np.isfinite(values) & (np.abs(values - usual.middle[moving]) > FAR * usual.bulk[moving])
        is_far &= usual.bulk[moving] > TINY
        # One observed column may stray for a reason, as when an object is moved in a few episodes only.
        is_large = is_far.any(1) if usual.field.role == "action" else is_far.mean(1) >= 0.3
        np.add.at(self._large_steps, owners[is_large], 1)
        if usual.field.role != "action" and moving.sum() >= 3:  # a small action is an idle one
            is_small = (values != 0) & (np.abs(values) < _SMALL * usual.magnitude[moving])
            np.add.at(self._small_steps, owners[is_small.mean(1) >= 0.7], 1)

    def odd_episodes(self) -> dict[int, str]:
        """For each episode on another scale, whether its values are "larger" or "smaller"."""
        lengths = self._episodes.lengths
        large = np.flatnonzero(self._large_steps >= np.maximum(4, 0.25 * lengths))
        small = np.flatnonzero(self._small_steps >= np.maximum(_LEAST_STEPS, 0.9 * lengths))
        odd = dict.fromkeys(large.tolist(), "larger") | dict.fromkeys(small.tolist(), "smaller")
        return dict(sorted(odd.items())) if len(odd) <= 0.34 * np.count_nonzero(lengths) else {}

    def report(self, places: Places) -> None:
        name = self._usual.field.name
        for episode, how in self.odd_episodes().items():
            places.add(episode, f"has far {how} values of {name} than the rest, as if in other units.", name)


class _Extreme(NamedTuple):
    distance: float
    value: float
    step: int


class Outliers:
    """Finds rare values that squash the rest of their dimension into a corner of its min-max range."""

    def __init__(self, usual: Yardstick, stats: FieldStats, episodes: Episodes) -> None:
        self._usual, self._episodes = usual, episodes
        is_long = stats.count > FEW_STEPS
        least_share = 0.05 if is_long else 0.02
        self._most_steps = (0.02 if is_long else 0.2) * stats.count
        with np.errstate(over="ignore"):
            whole = np.nan_to_num(stats.max - stats.min)
        is_squashed = (usual.bulk < least_share * whole) & (usual.bulk > TINY * np.minimum(whole, 1))
        self._columns = np.flatnonzero(is_squashed & ~usual.is_constant).tolist()
        self._limits = usual.bulk / least_share / 2
        self._far_steps = np.zeros(usual.field.width, np.int64)
        self._extremes: dict[int, dict[int, _Extreme]] = {column: {} for column in self._columns}

    def see(self, block: Block) -> None:
        for column in self._columns:
            values = block.values[self._usual.field.name][:, column].astype(float)
            distances: Array = np.nan_to_num(np.abs(values - self._usual.middle[column]), posinf=0)
            rows = block.lead + np.flatnonzero(distances[block.lead :] > self._limits[column])
            self._far_steps[column] += len(rows)
            rows = rows[np.argsort(-distances[rows], kind="stable")]
            extremes = self._extremes[column]
            for row in rows[np.unique(block.owners[rows], return_index=True)[1]].tolist():
                found = _Extreme(distances[row], values[row], int(block.steps[row]))
                episode = int(block.owners[row])
                if episode not in extremes or found.distance > extremes[episode].distance:
                    extremes[episode] = found
            self._extremes[column] = dict(_farthest(extremes))

    def findings(self) -> list[Finding]:
        field, found = self._usual.field, []
        for column in self._columns:
            if self._far_steps[column] > self._most_steps:
                continue
            bulk = self._usual.bulk[column]
            for episode, extreme in self._extremes[column].items():
                share = bulk / (extreme.distance + bulk / 2)
                step = self._episodes.source_step(episode, extreme.step)
                what = (
                    f"has {extreme.value:.4g} at step {step} of {dimensions(field, [column])}: "
                    f"scaled by min and max, most values would fill only {share:.1%} of the range."
                )
                found.append(Finding.at("outlier", self._episodes, episode, what, field.name, extreme.step))
        return found


def _farthest(extremes: dict[int, _Extreme]) -> list[tuple[int, _Extreme]]:
    return sorted(extremes.items(), key=lambda item: (-item[1].distance, item[0]))[: most_places()]
