"""Whether each row follows from the one before: its time, and the next observation that foretold it."""

import re

import numpy as np

from epistore.jobs.inspect.checks.passes import Block, Places, dimensions
from epistore.schemas.fields import Array, next_name
from epistore.schemas.findings import Finding
from epistore.schemas.source import Source

_CLOCK = re.compile(r"(.*[/._])?(time|time_?stamps?|frame_index)(_[mun]?s)?", re.IGNORECASE)
_SKIP = 1.75  # usual steps; a lost frame makes two


def clocks(source: Source) -> list[str]:
    """The fields that are named as a time, or as the number of a frame."""
    numbers = [f for f in source.fields.values() if f.kind == "array" and f.width == 1 and f.dtype != "bool"]
    return [f.name for f in numbers if f.role != "next_observation" and _CLOCK.fullmatch(f.name)]


class Order:
    def __init__(self, source: Source) -> None:
        vectors = {name: f for name, f in source.fields.items() if f.kind == "array" and f.width}
        self._fields = vectors
        self._periods = dict.fromkeys(clocks(source), 0.0)  # of each clock; 0 until it is known
        self._followed = []  # the fields that have a next observation
        for name, field in vectors.items():
            if field.role == "next_observation":
                continue
            if next_name(name) in vectors and vectors[next_name(name)].shape == field.shape:
                self._followed.append(name)
        self.names = [*self._periods, *self._followed, *map(next_name, self._followed)]
        self._times, self._nexts = Places("timestamp", source.episodes), Places("next_obs", source.episodes)

    def see(self, block: Block) -> None:
        inside = block.steps > 0
        inside[0] = False
        for name in self._periods:
            self._see_clock(block, name, inside)
        for name in self._followed:
            self._see_next(block, name, inside)

    def _see_clock(self, block: Block, name: str, inside: Array) -> None:
        changes = block.changes(name)[:, 0]
        if not self._periods[name] and (changes > 0).sum() * 2 > inside.sum():
            self._periods[name] = float(np.median(changes[changes > 0]))
        if not (period := self._periods[name]):  # it mostly stands or falls, so it is no clock
            return

        def what(row: int) -> str:
            step, change = self._times.source_step(block.owners[row], block.steps[row]), changes[row]
            how = {-1: "goes back", 0: "stands still", 1: "skips"}[np.sign(change)]
            return f"has a {name} that {how} at step {step}: by {change:.4g}, not {period:.4g}."

        self._times.add_rows(block, inside & ((changes <= 0) | (changes > _SKIP * period)), name, what)

    def _see_next(self, block: Block, name: str, inside: Array) -> None:
        following, foretold = block.values[name][1:], block.values[next_name(name)][:-1]
        agrees = np.isclose(following, foretold, rtol=1e-5, atol=1e-6, equal_nan=True)
        differs, field = ~agrees.all(1) & inside[1:], self._fields[name]

        def what(row: int) -> str:
            step = self._nexts.source_step(block.owners[row], block.steps[row])
            where = dimensions(field, np.flatnonzero(~agrees[row])) if field.columns else name
            return f"has a {next_name(name)} at step {step} that is not the following {where}."

        self._nexts.add_rows(block, np.append(differs, False), next_name(name), what)

    def findings(self) -> list[Finding]:
        return self._times.findings() + self._nexts.findings()
