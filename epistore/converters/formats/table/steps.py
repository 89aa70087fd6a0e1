"""The source that reads a spooled table."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import Layout
from epistore.converters.formats.table.episodes import Arrangement
from epistore.converters.formats.table.spooling import SpooledRows
from epistore.schemas.episodes import Episodes, picked
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.parts import narrowed, spans
from epistore.schemas.source import Account, Origin


class TableSource(EpisodicSource):
    """Reads the spooled rows in the order of the episodes.

    `places` are each episode's attributes, and `renumbering` gives the spooled words their labels' numbers.
    """

    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        rows: SpooledRows,
        plan: Arrangement,
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._rows, self._order, self._final_rows = rows, plan.order, plan.final_rows
        self._first_row = 0  # that of the first step, where there is no order
        self.places: dict[str, list[Any]] = {}
        self.renumbering: dict[str, Array] = {}
        self.reward_rows: Ints | None = None  # where a step's reward is not in its own row

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        found = super().read([name for name in names if self._rows.is_encoded(name)], start, stop)
        return {n: found[n] if n in found else self._steps(self.fields[n], start, stop) for n in names}

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        length = int(self.episodes.lengths[episode])
        first, stop = rows or (0, length)
        if first == length:
            return self._rows.take(field.name, self._final_rows[episode : episode + 1], field.dtype)
        start = int(self.episodes.ends[episode]) - length
        return self._steps(field, start + first, start + stop)

    def _steps(self, field: Field, start: int, stop: int) -> Array:
        is_moved = field.name == "reward" and self.reward_rows is not None
        order = self.reward_rows if is_moved else self._order
        rows = np.arange(start, stop) + self._first_row if order is None else order[start:stop]
        values = self._rows.take(field.name, rows, field.dtype)
        if field.name in self.renumbering:
            values = self.renumbering[field.name][values]
        return values if self._rows.is_encoded(field.name) else values.reshape(len(rows), *field.shape)

    def attributes(self, episode: int) -> dict[str, Any]:
        return {key: values[episode] for key, values in self.places.items()}

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._final_rows = self._final_rows[chosen]
        part.places = {key: picked(values, chosen) for key, values in self.places.items()}
        starts, ends = self.episodes.starts[chosen], self.episodes.ends[chosen]
        if self._order is None and ends[-1] - starts[0] == part.episodes.steps:
            part._first_row = self._first_row + int(starts[0])
        else:
            steps = spans(starts, ends)
            part._order = steps + self._first_row if self._order is None else self._order[steps]
        if self.reward_rows is not None:
            part.reward_rows = self.reward_rows[spans(starts, ends)]
        return part
