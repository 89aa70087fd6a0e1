"""From what the function returned to a record of it: rows of the source, and new arrays in a spool."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.naming import rename
from epistore.converters.assembly.spool import Spool
from epistore.jobs.transforms.function.columns import Column, as_array, column_of, equals
from epistore.jobs.transforms.function.episode import EditableEpisode
from epistore.schemas.episodes import ENDINGS, TRUNCATED
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array
from epistore.schemas.source import Source

_WORDS = ("task", "name", "ending")  # keys that describe the episode, where their value is one text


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

    def counted_from(self, first_episode: int, first_row: int) -> "Result":
        """A result that was made of a part, with the places that it has in the whole source."""
        columns = {name: own._replace(rows=_moved(own.rows, first_row)) for name, own in self.columns.items()}
        shown = None if self.shown is None else _moved(self.shown, first_row)
        return replace(self, owner=self.owner + first_episode, columns=columns, shown=shown)


def _moved(rows: range | Array, by: int) -> range | Array:
    return range(rows.start + by, rows.stop + by, rows.step) if isinstance(rows, range) else rows + by


def record(returned: Mapping[str, Any], given: EditableEpisode, source: Source, spool: Spool) -> Result:
    columns, words, attributes = {}, {}, {}
    for name in returned:
        if not isinstance(name, str) or not all(name.split("/")):
            raise UsageError(
                f"transform= returned the key {name!r}.", "Name fields by text, as in obs/state."
            )
        if returned is given and given.is_unread(name):
            columns[name] = Column(source.fields[name], given.steps, name, given.rows)
            continue
        value = returned[name]
        if isinstance(value, np.generic):
            value = value.item()
        if name in _WORDS and isinstance(value, str):
            words[name] = value
        elif isinstance(value, str | int | float) and name not in source.fields:
            attributes[name] = _attribute(name, value)
        else:
            stored = _stored_name(name, returned)
            columns[stored] = column_of(stored, value, given, source, spool)
    steps = _common_length(columns, given)

    shown = _rows_shown(columns) if steps else None
    if shown is None:
        reaches_end = steps == given.steps or _ends_alike(columns, returned, given, source)
    else:
        reaches_end = int(shown[-1]) == given.rows.stop - 1
    ending = ENDINGS.index(given.ending) if reaches_end else TRUNCATED
    if "ending" in words:
        if words["ending"] not in ENDINGS:
            raise unknown_name("ending", words["ending"], ENDINGS)
        ending = ENDINGS.index(words["ending"])
    finals = frozenset(name for name, own in columns.items() if _has_final(own, given, source))
    return Result(given.place, steps, columns, words, attributes, ending, finals, shown, spool)


def _attribute(name: str, value: str | float) -> str | float:
    if name == "split":
        raise UsageError("transform= cannot set a split.", "Use the column split of edits=, or val_ratio=.")
    if isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"transform= returned {value} as the attribute '{name}'.", "Leave that key out.")
    return value


def _stored_name(name: str, returned: Mapping[str, Any]) -> str:
    """As in any source, a plain `obs` is `obs/state`."""
    stored = rename(name, name) if name in ("obs", "next_obs") else name
    if stored != name and stored in returned:
        raise UsageError(f"transform= returned both {name} and {stored}.", f"Name each, as in {name}/hand.")
    return stored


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
    same = [
        own.field
        for name, own in columns.items()
        if own.field == source.fields.get(name) and name in returned
    ]
    telling = [field for field in same if field.role == "observation"] or same
    last = given.rows[-1:]
    return bool(telling) and all(
        equals(as_array(field.name, returned[field.name])[-1:], source, field.name, last) for field in telling
    )


def _has_final(column: Column, given: EditableEpisode, source: Source) -> bool:
    present = source.episodes.finals.get(column.old or "")
    if present is None:
        return False
    if not column.steps or int(column.rows[-1]) == given.rows.stop - 1:
        return bool(present[given.place])
    return bool((np.diff(column.rows[-2:]) == 1).all())  # the first row that was cut
