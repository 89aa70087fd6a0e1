"""One pass over a table: its fields go to disk, and what tells its episodes apart stays in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.ends.cutting import going_on_flag, opposite
from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, is_in_action
from epistore.converters.assembly.keys.spellings import in_words
from epistore.converters.formats.table.episodes import tells_episodes
from epistore.converters.formats.table.reading import Rows, TableReader
from epistore.converters.formats.table.spooling import Numbering, SpooledRows
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.recipe import Recipe


class ParsedTable:
    """All is by field name. `paths` are the table's own names, and `kept` the fields that `rows` has.

    `marks` have a number for each row. Texts there, and actions that are words, have a `Numbering`.
    `faults` and `gaps` are those of `Rows`.
    """

    def __init__(self, reader: TableReader, recipe: Recipe, scratch: Path) -> None:
        self._recipe = recipe
        self.vectors = reader.fields
        self.paths = {name: vector.path for name, vector in reader.fields.items()}
        self.kept = [name for name, path in self.paths.items() if recipe.needs(name, path)]
        self.going_on = going_on_flag(self.paths.items())
        texts = {in_words(name): name for name in self.paths if reader.is_text(name)}
        self.task = next((texts[key] for key in LANGUAGE_KEYS if key in texts), None)
        self.worded = [name for name in self.kept if reader.is_text(name) and self.is_action(name)]
        self.rows = SpooledRows(scratch)
        self.numberings: dict[str, Numbering] = {}
        self.faults: dict[int, DataError] = {}
        self.gaps: dict[str, dict[int, DataError]] = {}

        parts: dict[str, list[Array]] = {
            name: []
            for name, path in self.paths.items()
            if name == self.task or tells_episodes(name, path, reader.is_text(name))
        }
        for batch in reader.read(list(dict.fromkeys([*self.kept, *parts]))):
            self._spool(batch)
            for name, own in parts.items():
                if batch.arrays[name].size == batch.length:
                    own.append(_narrowed(self._numbered(name, batch.arrays[name].ravel())))
        self.marks = {name: np.concatenate(own) for name, own in parts.items() if own}

    def is_action(self, name: str) -> bool:
        return is_in_action(name) or self._recipe.is_action_key(name, self.paths[name])

    def actionless_rows(self) -> Ints:
        rows = {row for name, gaps in self.gaps.items() if self.is_action(name) for row in gaps}
        return np.array(sorted(rows), np.int64)

    def cells(self, name: str, rows: Ints) -> list[Any]:
        """Some values of one of `marks`, as the table has them."""
        values: list[Any] = self.marks[name][rows].tolist()
        if name not in self.numberings:
            return values
        texts = self.numberings[name].texts
        return [texts[value] for value in values]

    def _spool(self, batch: Rows) -> None:
        arrays = {name: batch.arrays[name] for name in self.kept}
        arrays |= {name: self._numbered(name, arrays[name]) for name in self.worded}
        if self.going_on:
            arrays["done"] = opposite(batch.arrays[self.going_on[0]])
        self.rows.append(arrays, batch.length)
        self.faults |= batch.faults
        for name, gaps in batch.gaps.items():
            self.gaps.setdefault(name, {}).update(gaps)

    def _numbered(self, name: str, values: Array) -> Array:
        if values.dtype != object:
            return values
        return self.numberings.setdefault(name, Numbering()).number(values.ravel()).reshape(values.shape)


def _narrowed(values: Array) -> Array:
    """Integers in half the memory, and signed, so that they can be subtracted."""
    is_small = values.dtype.kind in "iu" and -(2**30) < values.min() <= values.max() < 2**30
    return values.astype(np.int32) if is_small else values
