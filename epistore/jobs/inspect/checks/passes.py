"""Passing over a source's vectors, and collecting places."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from epistore.prep.blocks import blocks
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.findings import Finding, Severity, capped, most_places
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.wording import listing, plural


class Block(NamedTuple):
    """Rows [N, D] by field, with each row's episode and step. The first `lead` rows were seen before."""

    values: dict[str, Array]
    owners: Ints
    steps: Ints
    lead: int

    def changes(self, name: str) -> Array:
        """From the row before, in float64; 0 at an episode's first step, and where a value is not finite."""
        values = self.values[name]
        result = np.zeros(values.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            np.subtract(values[1:], values[:-1], out=result[1:], dtype=np.float64)
        result[self.steps == 0] = 0
        return np.nan_to_num(result, copy=False, posinf=0, neginf=0)

    def without(self, episodes: Sequence[int]) -> "Block":
        """The rows of the other episodes."""
        keep = ~np.isin(self.owners, episodes)
        values = {name: rows[keep] for name, rows in self.values.items()}
        return Block(values, self.owners[keep], self.steps[keep], int(keep[: self.lead].sum()))


def each_block(source: Source, names: Sequence[str], progress: Progress) -> Iterator[Block]:
    episodes = source.episodes
    size = sum(source.fields[name].width for name in names) * 8
    progress.start("Checking", episodes.steps * size, "bytes")
    if not names:
        return
    for start, stop in blocks(0, episodes.steps, size):
        first = max(0, start - 1)
        rows = np.arange(first, stop)
        owners = episodes.ends.searchsorted(rows, "right")
        found = source.read(names, first, stop)
        values = {name: own.reshape(len(rows), -1) for name, own in found.items()}
        yield Block(values, owners, rows - episodes.starts[owners], start - first)
        progress.advance((stop - start) * size)


class Places:
    """The places of one kind of finding. Of those in a field, only each episode's first counts."""

    def __init__(self, kind: str, episodes: Episodes, severity: Severity = "warning") -> None:
        self._finding = partial(Finding.at, kind, episodes, severity=severity)
        self.source_step = episodes.source_step  # for the steps that a message names
        self._found: list[Finding] = []
        self._total = 0
        self._latest: dict[str | None, int] = {}  # for each field, the episode of its last place

    def add(self, episode: int, what: str, field: str | None = None, step: int | None = None) -> None:
        if field is not None and self._latest.get(field) == episode:
            return
        self._latest[field] = episode
        self._total += 1
        if len(self._found) < most_places():
            self._found.append(self._finding(episode, what, field, step))

    def has(self, episode: int) -> bool:
        return episode in self._latest.values()

    def add_rows(self, block: Block, marked: Array, field: str, what: Callable[[int], str]) -> None:
        rows = np.flatnonzero(marked)
        for row in rows[np.unique(block.owners[rows], return_index=True)[1]].tolist():
            self.add(int(block.owners[row]), what(row), field, int(block.steps[row]))

    def findings(self) -> list[Finding]:
        return capped(self._found, self._total)


def dimensions(field: Field, numbers: Sequence[int] | Ints) -> str:
    """Such as `action, dimensions 3 (grip), 4`."""
    if field.width == 1:
        return field.name
    names = [f"{n} ({field.columns[n]})" if field.columns else str(n) for n in numbers]
    return f"{field.name}, {plural(len(names), 'dimension')} {listing(names, 8)}"
