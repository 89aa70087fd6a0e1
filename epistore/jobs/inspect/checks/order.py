"""Whether each row follows from the one before: its time, and the next observation that foretold it."""

import re

import numpy as np

from epistore.jobs.inspect.checks.passes import Block, Places
from epistore.schemas.fields import Array, next_name
from epistore.schemas.findings import Finding
from epistore.schemas.source import Source

_CLOCK = re.compile(r"(.*[/._])?(time|time_?stamps?|frame_index)(_[mun]?s)?", re.IGNORECASE)
_SKIP = 1.75  # usual steps; a lost frame makes two


class Order:
    def __init__(self, source: Source) -> None:
        fields = {
            name: field for name, field in source.fields.items() if field.kind == "array" and field.width
        }
        own = {name: field for name, field in fields.items() if field.role != "next_observation"}
        self._periods = {
            name: 0.0 for name, field in own.items() if field.width == 1 and _CLOCK.fullmatch(name)
        }
        self._followed = [
            n for n in own if next_name(n) in fields and fields[next_name(n)].shape == own[n].shape
        ]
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
            how = "goes back" if changes[row] < 0 else "skips" if changes[row] else "stands still"
            return (
                f"has a {name} that {how} at step {block.steps[row]}: by "
                f"{changes[row]:.4g}, not {period:.4g}."
            )

        self._times.add_rows(block, inside & ((changes <= 0) | (changes > _SKIP * period)), name, what)

    def _see_next(self, block: Block, name: str, inside: Array) -> None:
        following, foretold = block.values[name][1:], block.values[next_name(name)][:-1]
        differs = ~np.isclose(following, foretold, 1e-5, 1e-6, equal_nan=True).all(1) & inside[1:]
        self._nexts.add_rows(
            block,
            np.append(differs, False),
            next_name(name),
            lambda row: (
                f"has a {next_name(name)} at step {block.steps[row]} that is not the following {name}."
            ),
        )

    def findings(self) -> list[Finding]:
        return self._times.findings() + self._nexts.findings()
