"""The fields that the columns of timed files become."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.keys.naming import mapped
from epistore.converters.containers.values import dtype_name
from epistore.converters.formats.parts import names
from epistore.converters.formats.parts.timed.clocks import names_time
from epistore.converters.formats.parts.timed.sheets import Sheet
from epistore.prep.casting import widen, widest
from epistore.schemas.fields import Array, Field, role_of
from epistore.schemas.recipe import Recipe

_COMMAND = re.compile(r"actions?|commands?|cmds?")
_NUMBER_AS_TEXT = re.compile(r"\W{0,3}\d[\d.,]*\D{0,6}")  # such as (0.5), 0.5- or 0.5 rad


class Column(NamedTuple):
    sheet: Sheet
    field: Field
    values: Array

    def is_action(self, recipe: Recipe) -> bool:
        """Whether it is the action, or one of its parts."""
        name = self.field.name
        return self.field.role == "action" or recipe.is_action_key(self.field.source_name or name, name)


def columns_of(sheets: Sequence[Sheet], recipe: Recipe) -> list[Column]:
    """A name that several files have, but for `action`, gets that of its file."""
    columns = [column for sheet in sheets for column in _columns(sheet, recipe)]
    counts = Counter(["timestamp", *(column.field.name for column in columns)])
    result = []
    for sheet, field, values in columns:
        if counts[field.name] > 1 and field.name != "action":
            group, slash, rest = field.name.rpartition("/")
            field = field.replace(name=f"{group}{slash}{label(sheet)}_{rest}")
        result.append(Column(sheet, field, values))
    return result


def lost_from_vector(sheet: Sheet, recipe: Recipe) -> list[str]:
    """Columns that may belong in a file's vector, but are blank or hold numbers written as text."""
    if not sheet.measurements or not _vector_name(sheet, recipe):
        return []
    return [
        name
        for name, values in sheet.columns.items()
        if values.dtype == object
        and not names_time(name)
        and recipe.needs(sheet.fields[name], name)
        and (not any(values.flat) or all(_NUMBER_AS_TEXT.fullmatch(str(text)) for text in values.flat))
    ]


def names_command(key: str) -> bool:
    return any(_COMMAND.fullmatch(word.text) for word in names.words_of(key))


def label(sheet: Sheet) -> str:
    return sheet.part.key or names.stem_and_suffix(sheet.part.path)[0]


def _columns(sheet: Sheet, recipe: Recipe) -> list[Column]:
    """Columns with usual names are read as in any table. Otherwise the file's numbers are one vector."""
    found, rest = [], list(sheet.columns)
    vector = [
        name for name in sheet.measurements if sheet.columns[name].ndim <= 2 and name not in recipe.drop
    ]
    if vector and (name := _vector_name(sheet, recipe)):
        found.append(_gathered(sheet, vector, name))
        rest = [own for own in rest if own not in vector]
    for own in rest:
        values, name = sheet.columns[own], sheet.fields[own]
        dimensions = tuple(sheet.dimensions.get(own, ())) or None
        field = Field.of(name, dtype_name(values), values.shape[1:], columns=dimensions, source_name=own)
        if field.kind == "image" and field.role == "other":
            field = field.replace(name=f"obs/{name}", role="observation", source_name=own)
        found.append(Column(sheet, field, values))
    return found


def _vector_name(sheet: Sheet, recipe: Recipe) -> str | None:
    key = label(sheet)
    if key not in sheet.columns and (name := mapped(key, recipe.mapping)):
        return name
    roles = {role_of(sheet.fields[own]) for own in sheet.columns}
    is_named = any(
        mapped(own, recipe.mapping) not in (None, "timestamp") or recipe.is_action_key(own, sheet.fields[own])
        for own in sheet.columns
    )
    if is_named or roles - {"other"}:
        return None
    return "action" if names_command(key) else f"obs/{key}"


def _gathered(sheet: Sheet, members: Sequence[str], name: str) -> Column:
    dtype = widest(sheet.columns[own].dtype.name for own in members)
    blocks = [widen(sheet.columns[own], dtype, name).reshape(sheet.length, -1) for own in members]
    dimensions: list[str] = []
    for own, block in zip(members, blocks, strict=True):
        numbered = [own] if block.shape[1] == 1 else [f"{own}_{place}" for place in range(block.shape[1])]
        dimensions += sheet.dimensions.get(own) or numbered
    values = np.concatenate(blocks, axis=1)
    field = Field.of(name, dtype, values.shape[1:], columns=tuple(dimensions), source_name=label(sheet))
    return Column(sheet, field, values)
