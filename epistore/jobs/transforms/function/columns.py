"""One field that the function returned: rows of the source where it left them alone, else a new array."""

from typing import Any, NamedTuple

import numpy as np

from epistore.converters.assembly.field_inference import field_fault, step_shape
from epistore.converters.assembly.spool import Entry, Spool
from epistore.jobs.transforms.function.episode import EditableEpisode, Frames, read_rows
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import NUMERIC_DTYPES, TEXT, Array, Field
from epistore.schemas.source import Source
from epistore.store.codecs.base import differing


class Column(NamedTuple):
    """One field of a result: rows of the source's field `old`, or else the array at `entry`."""

    field: Field
    steps: int
    old: str | None = None
    rows: range | Array = range(0)
    entry: Entry | None = None
    moves_columns: bool = False  # so that their names no longer hold


def column_of(name: str, value: Any, given: EditableEpisode, source: Source, spool: Spool) -> Column:
    if isinstance(value, Frames) and value.is_untouched:
        return Column(_like(value.field, name), len(value), value.field.name, value.rows)
    values = as_array(name, value)
    if name not in source.fields or source.fields[name].shape != values.shape[1:]:
        values = _in_stored_shape(name, values)
    dtype = TEXT if values.dtype == object else values.dtype.name
    old, rows = given.origin_of(value) or (name, given.rows)
    before = source.fields.get(old)
    if before is None or before.shape != values.shape[1:]:
        field = Field.of(name, dtype, values.shape[1:])
    elif before.dtype != dtype:
        field = Field.of(name, dtype, before.shape, columns=before.columns, source_name=before.source_name)
    else:
        field = _like(before, name)
        if field.kind != "image" and len(values) == len(rows) and equals(values, source, old, rows):
            return Column(field, len(values), old, rows)
    if field.kind == "image" and before is not None and before.coding and dtype == "uint8":
        field = field.replace(coding="video")
    if fault := field_fault(field):
        raise UsageError(f"transform= returned {fault}.", field=name)
    is_comparable = field.columns is not None and values.ndim == 2 and len(values) == len(rows)
    moves = is_comparable and _moves_columns(values, read_rows(source, old, np.array(rows)))
    return Column(field, len(values), entry=spool.put(values), moves_columns=moves)


def _in_stored_shape(name: str, values: Array) -> Array:
    shape = step_shape(name, values.shape[1:])
    return values if shape == values.shape[1:] else values.reshape(len(values), *shape)


def _moves_columns(values: Array, before: Array) -> bool:
    """Whether a column that varies has left its place, and turns up in another."""
    new = [column.tobytes() for column in values.astype(np.float64).T]
    old = [column.tobytes() for column in before.astype(np.float64).T]
    varies = (before != before[:1]).any(axis=0)
    arrived = {own for own, earlier in zip(new, old, strict=True) if own != earlier}
    return any(old[place] != new[place] and old[place] in arrived for place in np.flatnonzero(varies))


def _like(field: Field, name: str) -> Field:
    if name == field.name:
        return field
    renamed = Field.of(name, field.dtype, field.shape, columns=field.columns)
    return renamed.replace(coding=field.coding, labels=field.labels)


def as_array(name: str, value: Any) -> Array:
    remedy = "Give each field as an array of numbers or texts, with a row for each step."
    try:
        values = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"transform= returned no array: {error}", remedy, field=name) from None
    if values.ndim and values.dtype.name in NUMERIC_DTYPES:
        return values.astype(values.dtype.name, copy=False)  # in this machine's byte order
    if values.ndim and values.dtype.kind in "UO" and all(isinstance(text, str) for text in values.flat):
        return values.astype(object)
    found = f"an array of {values.dtype}" if values.ndim else f"one {type(value).__name__}"
    raise UsageError(f"transform= returned {found}.", remedy, field=name)


def equals(values: Array, source: Source, name: str, rows: range) -> bool:
    return not len(rows) or not differing(values, read_rows(source, name, np.array(rows))).any()
