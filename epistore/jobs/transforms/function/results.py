"""From what the function returned to a record of it: rows of the source, and new arrays in a spool."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.assembly.spool import Entry, Spool
from epistore.jobs.transforms.function.episode import EditableEpisode, Frames, read_rows
from epistore.schemas.episodes import ENDINGS, TRUNCATED
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import NUMERIC_DTYPES, TEXT, Array, Field
from epistore.schemas.source import Source
from epistore.store.codecs.base import differing

_WORDS = ("task", "name", "ending")  # keys that describe the episode, where their value is one text


class Column(NamedTuple):
    """One field of a result: rows of the source's field `old`, or else the array at `entry`."""

    field: Field
    steps: int
    old: str | None = None
    rows: range | Array = range(0)
    entry: Entry | None = None


@dataclass(frozen=True)
class Result:
    """One episode that the function made of the episode `owner`."""

    owner: int
    steps: int
    columns: dict[str, Column]
    words: dict[str, str]
    attributes: dict[str, Any]
    ending: int
    finals: frozenset[str]  # the fields whose last row has a known successor
    shown: range | Array | None  # the source's rows that its steps are, where that can be told
    spool: Spool


def record(returned: Mapping[str, Any], given: EditableEpisode, source: Source, spool: Spool) -> Result:
    columns, words, attributes = {}, {}, {}
    for name in returned:
        if not isinstance(name, str) or not all(name.split("/")):
            raise UsageError(
                f"transform= returned the key {name!r}.", "Name fields by text, as in obs/state."
            )
        if returned is given and given.is_unread(name):
            columns[name] = Column(source.fields[name], given.steps, name, range(given.start, given.stop))
            continue
        value = returned[name]
        if isinstance(value, np.generic):
            value = value.item()
        if name in _WORDS and isinstance(value, str):
            words[name] = value
        elif isinstance(value, str | int | float) and name not in source.fields:
            attributes[name] = value
        else:
            columns[name] = _column(name, value, given, source, spool)
    steps = _common_length(columns, given)

    shown = _rows_shown(columns) if steps else None
    if shown is None:
        reaches_end = steps == given.steps or _ends_alike(columns, returned, given, source)
    else:
        reaches_end = int(shown[-1]) == given.stop - 1
    ending = ENDINGS.index(given.ending) if reaches_end else TRUNCATED
    if "ending" in words:
        if words["ending"] not in ENDINGS:
            raise unknown_name("ending", words["ending"], ENDINGS)
        ending = ENDINGS.index(words["ending"])
    finals = frozenset(name for name, own in columns.items() if _has_final(own, given, source))
    return Result(given.index, steps, columns, words, attributes, ending, finals, shown, spool)


def _column(name: str, value: Any, given: EditableEpisode, source: Source, spool: Spool) -> Column:
    if isinstance(value, Frames) and value.is_untouched:
        return Column(_like(value.field, name), len(value), value.field.name, value.rows)
    values = _as_array(name, value)
    dtype = TEXT if values.dtype == object else values.dtype.name
    old, rows = given.origin_of(value) or (name, range(given.start, given.stop))
    before = source.fields.get(old)
    if before is None or before.shape != values.shape[1:]:
        field = Field.of(name, dtype, values.shape[1:])
    elif before.dtype != dtype:
        field = Field.of(name, dtype, before.shape, columns=before.columns, source_name=before.source_name)
    else:
        field = _like(before, name)
        if field.kind != "image" and len(values) == len(rows) and _equals(values, source, old, rows):
            return Column(field, len(values), old, rows)
    if field.kind == "image" and before is not None and before.coding and dtype == "uint8":
        field = field.replace(coding="video")
    return Column(field, len(values), entry=spool.put(values))


def _like(field: Field, name: str) -> Field:
    if name == field.name:
        return field
    renamed = Field.of(name, field.dtype, field.shape, columns=field.columns)
    return renamed.replace(coding=field.coding, labels=field.labels)


def _as_array(name: str, value: Any) -> Array:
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


def _equals(values: Array, source: Source, name: str, rows: range) -> bool:
    return not len(rows) or not differing(values, read_rows(source, name, np.array(rows))).any()


def _common_length(columns: Mapping[str, Column], given: EditableEpisode) -> int:
    examples = {own.steps: name for name, own in columns.items()}
    if len(examples) > 1:
        lengths = ", ".join(f"{name} has {steps:,}" for steps, name in examples.items())
        cause = f"transform= returned fields of different lengths: {lengths}."
        raise UsageError(cause, "Give every field a row for each step.")
    if not examples or (0 in examples and given.steps):
        raise UsageError("transform= returned an episode with no steps.", "Return None to leave one out.")
    return next(iter(examples))


def _rows_shown(columns: Mapping[str, Column]) -> range | Array | None:
    """Fields may be shifted against each other. Then `done` decides, or else an observation."""
    taken = [own for own in columns.values() if own.old]
    taken.sort(key=lambda own: (own.field.name != "done", own.field.role != "observation"))
    return taken[0].rows if taken else None


def _ends_alike(
    columns: Mapping[str, Column], returned: Mapping[str, Any], given: EditableEpisode, source: Source
) -> bool:
    """Whether the last of some new rows is the source's last step."""
    if "done" in columns and np.any(np.asarray(returned["done"])[-1]):
        return True
    same = [own.field for name, own in columns.items() if own.field == source.fields.get(name)]
    telling = [field for field in same if field.role == "observation"] or same
    last = range(max(given.start, given.stop - 1), given.stop)
    return bool(telling) and all(
        _equals(_as_array(field.name, returned[field.name])[-1:], source, field.name, last)
        for field in telling
    )


def _has_final(column: Column, given: EditableEpisode, source: Source) -> bool:
    present = source.episodes.finals.get(column.old or "")
    if present is None:
        return False
    if not column.steps or int(column.rows[-1]) == given.stop - 1:
        return bool(present[given.index])
    return bool((np.diff(column.rows[-2:]) == 1).all())  # the first row that was cut
