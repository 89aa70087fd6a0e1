"""A table's batches as the arrays of its fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from epistore.converters.assembly.cameras.encoded import encoded_frames
from epistore.converters.assembly.ends.cutting import is_episode_id
from epistore.converters.assembly.keys.guessing import Held
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.tables.table_files import Batch
from epistore.converters.formats.table import headerless, units, values, vectors
from epistore.converters.formats.table.values import Kind, Values
from epistore.converters.formats.table.vectors import Vector
from epistore.prep.casting import widen, widest
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import listing

_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|column_1")  # the last had no name
_MEND = "Mend the cell, or leave its episode out with --skip-bad."


@dataclass
class Rows:
    """One batch, by field name. Rows count from the table's first.

    `faults` are the rows with a bad cell, and `gaps` those with an empty one that a step cannot do without.
    """

    length: int
    arrays: dict[str, Array] = field(default_factory=dict)
    faults: dict[int, DataError] = field(default_factory=dict)
    gaps: dict[str, dict[int, DataError]] = field(default_factory=dict)


class TableReader:
    """The first batch decides what each column holds, and which columns are one field."""

    def __init__(self, path: Path, recipe: Recipe, account: Account) -> None:
        self._label, self._recipe, self._account = str(path), recipe, account
        self._batches = headerless.named_batches(path, recipe, account)
        self.first = next(self._batches)
        self.units = units.units_in(self.first)
        if self.units:
            self.first = units.without_first_row(self.first)
            account.note(
                f"The row under the header gives units, and is no step: {listing(self.units.values())}."
            )
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.kinds = {c.name: self._kind(c) for c in self.first.frame if not self._is_index(c)}
        self.fields: dict[str, Vector] = {}
        for name, vector in vectors.fields_of(self.kinds, recipe):
            is_bytes = self.first.frame[vector.columns[0]].dtype == pl.Binary
            if is_bytes and name == vector.path and role_of(name) == "other":  # pictures
                name = f"obs/{name.removesuffix('/bytes')}"
            if (other := self.fields.setdefault(name, vector)) != vector:
                cause = f"'{other.path}' and '{vector.path}' would both become '{name}'."
                raise DataError(cause, "Rename one with --map, or join actions with --action-keys A,B.")

    def is_text(self, name: str) -> bool:
        return self.kinds[self.fields[name].columns[0]] == "text"

    def contents(self) -> list[Held]:
        """What the first batch holds, for an error to show."""
        found, length = [], len(self.first.frame)
        for name, vector in self.fields.items():
            try:
                array = self._field(name, self.first, 0, Rows(length))
                dtype = "text" if array.dtype == object else array.dtype.name
                found.append(Held(vector.path, dtype, array.shape))
            except DataError:
                found.append(Held(vector.path, "mixed", (length,)))
        return found

    def batches(self) -> Iterator[Batch]:
        """The rows as the file has them. They can be gone through once."""
        return chain([self.first], self._batches)

    def read(self, names: list[str]) -> Iterator[Rows]:
        """Some of `fields`, a batch at a time. It can be called once."""
        start = 0
        for batch in self.batches():
            rows = Rows(len(batch.frame))
            if rows.length:
                rows.arrays = {name: self._field(name, batch, start, rows) for name in names}
                yield rows
            start += rows.length

    def read_whole(self) -> dict[str, Array]:
        """The needed fields of a small table, by the names that flags use. A bad cell is an error."""
        paths = {name: own.path for name, own in self.fields.items() if self._recipe.needs(name, own.path)}
        parts = list(self.read(list(paths)))
        for rows in parts:
            if faults := [*rows.faults.values(), *(e for gaps in rows.gaps.values() for e in gaps.values())]:
                raise faults[0]
        if not parts:
            return {}
        return {path: np.concatenate([rows.arrays[name] for rows in parts]) for name, path in paths.items()}

    def _kind(self, column: pl.Series) -> Kind:
        if column.null_count() == len(column) and column.dtype in (pl.String, pl.Null):
            return "number" if vectors.may_be_part(column.name) else "text"
        kind = values.kind_of(column, self.first.decimal_mark)
        if kind == "number" and column.dtype == pl.String and is_episode_id(column.name):
            has_words = column.str.contains(r"\d[a-df-z_]|[a-z_]\d").any()  # hashes may look like numbers
            return "text" if has_words else kind
        if kind == "text" and self.first.decimal_mark and vectors.may_be_part(column.name):
            return "number" if values.has_many_numbers(column) else kind
        return kind

    def _is_index(self, column: pl.Series) -> bool:
        if not _INDEX.fullmatch(column.name) or column.name in self._recipe.mapping:
            return False
        if column.name == "column_1" and "column_2" in self.first.frame.columns:
            return False
        if column.dtype == pl.String:
            is_whole = bool(column.str.contains(r"^\d+$").all())
        else:
            is_whole = column.dtype.is_integer()
        if is_whole:
            self._account.note("The unnamed column of row numbers, as pandas saves its index, is left out.")
        return is_whole

    def _field(self, name: str, batch: Batch, start: int, rows: Rows) -> Array:
        vector = self.fields[name]
        parts = [self._column(name, column, batch, start, rows) for column in vector.columns]
        if not vector.is_gathered:
            return parts[0]
        dtype = widest(part.dtype.name for part in parts)
        return np.stack([widen(part, dtype, name) for part in parts], axis=1)

    def _column(self, name: str, column: str, batch: Batch, start: int, rows: Rows) -> Array:
        def fault(row: int, cause: str) -> DataError:
            remedy = _MEND if is_needed else f"{_MEND[:-1]}, or the column with --drop."
            flags = ["--skip-bad"] if is_needed else ["--drop", column]
            error = DataError(cause, remedy, file=self._label, field=column, flags=flags)
            return error.at(line=batch.lines()[row]) if batch.lines else error.at(row=start + row)

        is_needed = self._is_needed(name, column)
        try:
            found = self._values(batch.frame[column], batch.decimal_mark)
        except DataError as error:
            error.row = None if error.row is None else start + error.row
            error.flags = [] if is_needed else ["--drop", column]
            raise error.at(field=column) from None
        for row, cause in sorted(found.bad.items()):
            if not self._recipe.skip_bad:
                raise fault(row, cause)
            rows.faults.setdefault(start + row, fault(row, cause))
        if not found.empty.any():
            return found.array
        if is_needed:
            gaps = rows.gaps.setdefault(name, {})
            for row in np.flatnonzero(found.empty).tolist():
                gaps.setdefault(start + row, fault(row, "the cell is empty."))
        elif found.array.dtype != object:
            self._account.note(f"The empty cells of {self.fields[name].path} are NaN.")
            floats = found.array if found.array.dtype.kind == "f" else widen(found.array, "float64", column)
            return np.where(found.empty.reshape(-1, *[1] * (floats.ndim - 1)), np.nan, floats)
        return found.array

    def _is_needed(self, name: str, column: str) -> bool:
        """Whether a step cannot do without a column."""
        has_role = role_of(name) != "other" or name.startswith("action/") or name == "truncated"
        return has_role or is_episode_id(name) or self._recipe.is_action_key(name, column)

    def _values(self, column: pl.Series, mark: str | None) -> Values:
        if self.kinds[column.name] == "text":
            found = values.texts(column)
            frames = encoded_frames(found.array, Budget(int(column.estimated_size())), None)
            if frames is None and column.dtype == pl.Binary:
                raise DataError("its bytes are no JPEG or PNG.", "Leave the column out with --drop.")
            return found if frames is None else Values(frames, found.empty)
        found = values.numbers(column, mark, self._shapes.get(column.name))
        shape = self._shapes.setdefault(column.name, found.array.shape[1:])
        if shape != found.array.shape[1:]:
            cause = f"its cells change their shape from {shape} to {found.array.shape[1:]}."
            raise DataError(cause, "Mend the table, or leave the column out with --drop.")
        return found

    def note_vectors(self, names: list[str]) -> None:
        for name in names:
            columns = self.fields[name].columns
            if len(columns) > 1:
                self._account.note(f"{name} is gathered from the columns {listing(columns, 8)}.")
