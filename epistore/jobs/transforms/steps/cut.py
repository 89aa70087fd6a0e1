"""Cutting steps off the ends of episodes, so that endings, flags, final rows and clocks follow."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from epistore.converters.formats.lerobot.language import PERSISTENT
from epistore.jobs.inspect.checks.order import clocks
from epistore.jobs.transforms.steps.base import Restepped, end_flags, fold_rows, take_field
from epistore.schemas.episodes import TRUNCATED
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_INITIAL = re.compile(r"init(ial)?_states?\b")


class Cut(Restepped):
    """Episode i has the steps `firsts[i]:stops[i]`. One that loses its end is truncated.

    With `keeps_endings` it ends as before, and its last step gets the flags of those that were cut.
    """

    def __init__(
        self,
        inner: Source,
        firsts: Ints,
        stops: Ints,
        *,
        offsets: Mapping[str, int] | None = None,
        keeps_endings: bool = False,
    ) -> None:
        super().__init__(inner, stops - firsts, firsts, np.ones(len(firsts)), offsets or {})
        before = inner.episodes
        self._stops, self._keeps_endings = stops, keeps_endings
        self._lost_end = stops < before.lengths
        self._note_initial_states()
        self._clocks = clocks(inner) if firsts.any() or offsets else []
        flags = end_flags(inner) if keeps_endings else end_flags(inner) & {"truncated"}
        self.computed = {*flags, *self._clocks}
        self.episodes = self.episodes.replace(
            finals={name: present | self._goes_on(name) for name, present in before.finals.items()},
            endings=np.where(self._lost_end & (not keeps_endings), TRUNCATED, before.endings).astype(
                np.uint8
            ),
        )

    @property
    def outcome(self) -> str:
        """What was done, to finish a sentence that starts with a flag."""
        lost = self.inner.episodes.lengths - self.episodes.lengths
        if not lost.any():
            return "cuts no step"
        text = (
            f"cuts {counted(int(lost.sum()), 'step')} from {counted(int(np.count_nonzero(lost)), 'episode')}"
        )
        if self._keeps_endings or not self._lost_end.any():
            return text
        return f"{text}, and truncates {self._lost_end.sum():,}"

    def read_final(self, name: str, episodes: Ints) -> Array:
        """Where the end was cut, the final row is the first one that went."""
        result, goes_on = self.fields[name].empty(len(episodes)), self._goes_on(name)[episodes]
        cut = episodes[goes_on]
        rows = self.inner_rows(cut, self.episodes.lengths[cut]) + self.offsets.get(name, 0)
        result[goes_on] = take_field(self.inner, name, rows)
        if not goes_on.all():
            result[~goes_on] = self.inner.read_final(name, episodes[~goes_on])
        if name in self._clocks:
            result -= self._time_cut(name, episodes)
        return result

    def attributes(self, episode: int) -> dict[str, Any]:
        """LeRobot's instructions for stretches of an episode keep their place on its clock."""
        attributes = self.inner.attributes(episode)
        if PERSISTENT not in attributes or "timestamp" not in self._clocks:
            return attributes
        gone = self._time_cut("timestamp", np.array([episode])).ravel()[0]
        moved = []
        for message in attributes[PERSISTENT]:
            time = gone.dtype.type(message["timestamp"]) - gone  # rounded as the clock is
            moved.append(message | {"timestamp": max(0.0, float(time))})
        return attributes | {PERSISTENT: moved}

    def take_episodes(self, chosen: Ints) -> Self:
        part = super().take_episodes(chosen)
        part._stops, part._lost_end = self._stops[chosen], self._lost_end[chosen]
        return part

    def _note_initial_states(self) -> None:
        names = {name.partition("/")[0] for name in self.episode_fields if _INITIAL.match(name)}
        if names and self.firsts.any():
            self.account.note(
                f"Where an episode's start is cut, {listing(sorted(names))} is still that of the recording, "
                "so a replay from it differs."
            )

    def _compute(self, field: Field, owners: Ints, steps: Ints) -> Array:
        rows = self.inner_rows(owners, steps) + self.offsets.get(field.name, 0)
        values = take_field(self.inner, field.name, rows)
        if field.name in self._clocks:
            return np.asarray(values - self._time_cut(field.name, owners))
        is_new_end = self._lost_end[owners] & (steps == self.episodes.lengths[owners] - 1)
        if not self._keeps_endings:
            values[is_new_end] = 1
        elif is_new_end.any():
            ends = self.inner.episodes.ends[owners[is_new_end]]
            values[is_new_end] = fold_rows(self.inner, field, np.maximum, rows[is_new_end], ends)
        return values

    def _goes_on(self, name: str) -> Array:
        """For each episode, whether `inner` has a step of the field after the last that is kept."""
        has_steps = self.episodes.lengths > 0
        return np.asarray(has_steps & (self._stops + self.offsets.get(name, 0) < self.inner.episodes.lengths))

    def _time_cut(self, clock: str, owners: Ints) -> Array:
        """What to subtract so that a clock that started at 0 still does. Any other keeps its times."""
        result = np.zeros_like(self.fields[clock].empty(len(owners)))
        has_steps = self.episodes.lengths[owners] > 0
        starts = self.inner.episodes.starts[owners[has_steps]]
        firsts = starts + self.firsts[owners[has_steps]] + self.offsets.get(clock, 0)
        from_zero = take_field(self.inner, clock, starts) == 0
        result[has_steps] = np.where(from_zero, take_field(self.inner, clock, firsts), 0)
        return result
