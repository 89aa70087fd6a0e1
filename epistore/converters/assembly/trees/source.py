"""The runs of a tree as a source that reads them lazily."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from epistore.converters.assembly.ends.cutting import opposite
from epistore.converters.assembly.ends.segments import Segmented
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import Layout
from epistore.converters.assembly.trees.facts import Facts, headline, names_task
from epistore.converters.assembly.trees.runs import Part
from epistore.converters.containers.arrays.trees import Tree
from epistore.schemas.episodes import Episodes, picked
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Field, Ints
from epistore.schemas.parts import narrowed, part_of
from epistore.schemas.source import Account, Origin, Source


class Entry(NamedTuple):
    """A run that has been surveyed. `parts` are keyed by the names of their fields."""

    parts: Mapping[str, Part]
    facts: Facts
    negates_done: bool
    success: Any  # None where nothing tells


class TreeSource(EpisodicSource):
    """One episode for each run."""

    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        tree: Tree,
        entries: Sequence[Entry],
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._tree, self._entries = tree, entries

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        entry = self._entries[episode]
        values = entry.parts[field.name].read(self._tree, rows)
        return opposite(values) if field.name == "done" and entry.negates_done else values

    def attributes(self, episode: int) -> dict[str, Any]:
        entry = self._entries[episode]
        try:
            found = entry.facts.read(self._tree)
        except DataError as error:
            raise error.at(file=self.label, episode=self.episodes.names[episode]) from None
        return found if entry.success is None else {"success": entry.success} | found

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._entries = picked(self._entries, chosen)
        return part

    def close(self) -> None:
        self._tree.close()


class WithOwnFacts(Segmented):
    """Gives episodes that were cut from a run their own rows of its arrays as attributes, and their tasks."""

    def __init__(self, source: Source, tree: Tree, rows: Sequence[tuple[Sequence[Part], int]]) -> None:
        places = np.arange(len(rows))
        super().__init__(source, source.episodes, places, places)
        self._tree, self._rows = tree, rows
        texts = [name for name, field in self.fields.items() if field.dtype == TEXT and names_task(name)]
        tasks = [self._task(episode, texts) for episode in range(len(rows))]
        self.episodes = self.episodes.replace(tasks=tasks)

    def attributes(self, episode: int) -> dict[str, Any]:
        parts, row = self._rows[episode]
        return super().attributes(episode) | Facts((), [part.row(row) for part in parts]).read(self._tree)

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._source = part_of(self._source, chosen)
        part._firsts = part._lasts = np.arange(len(chosen))
        part._rows = picked(self._rows, chosen)
        return part

    def _task(self, episode: int, texts: Sequence[str]) -> str | None:
        """An instruction that is saved at every step gives an episode that of its first."""
        parts, row = self._rows[episode]
        words = Facts((), [part.row(row) for part in parts if names_task(part.key)]).read(self._tree)
        if texts and self.episodes.lengths[episode]:
            start = int(self.episodes.starts[episode])
            words |= {name: values[0] for name, values in self.read(texts, start, start + 1).items()}
        task: str | None = headline(words).get("task", self.episodes.tasks[episode])
        return task
