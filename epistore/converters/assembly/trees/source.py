"""The runs of a tree as a source that reads them lazily."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from epistore.converters.assembly.cutting import opposite
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import Layout
from epistore.converters.assembly.trees.runs import Part
from epistore.converters.containers.trees import Tree
from epistore.converters.containers.values import to_json
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Account, Origin


class Facts(NamedTuple):
    """Where the attributes of a run lie. They are read late, as a model's XML alone is tens of kilobytes."""

    annotated: Sequence[tuple[str, str]]  # the nodes that have attributes, each with a prefix for its keys
    values: Sequence[Part]  # arrays that are kept as attributes

    def read(self, tree: Tree) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for path, prefix in self.annotated:
            found |= {prefix + key: value for key, value in tree.attributes(path).items()}
        for part in self.values:
            values = part.read(tree)
            found[part.key] = to_json(values.item() if values.size == 1 else values)
        return found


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

    def close(self) -> None:
        self._tree.close()
