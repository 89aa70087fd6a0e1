"""LeRobot's two language columns, which hold lists of messages."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from epistore.converters.formats.lerobot.language import EVENTS, PERSISTENT
from epistore.prep.blocks import read_blocks
from epistore.schemas.source import Source

FEATURE = {"dtype": "language", "shape": (1,), "names": None}


class _Event(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    role: str = "assistant"
    content: str | None = None
    style: str | None = None
    camera: str | None = None
    tool_calls: list[Any] | None = None


class _Timed(_Event, kw_only=True):
    timestamp: float


_TEXTS: dict[str, Any] = {"role": pl.String, "content": pl.String, "style": pl.String}
_REST: dict[str, Any] = {"camera": pl.String, "tool_calls": pl.List(pl.String)}
_TYPES = {
    EVENTS: pl.List(pl.Struct(_TEXTS | _REST)),
    PERSISTENT: pl.List(pl.Struct(_TEXTS | {"timestamp": pl.Float32} | _REST)),
}


def has_events(source: Source) -> bool:
    """Whether the field of that name holds LeRobot's messages as JSON, as its reader leaves them."""
    field = source.fields.get(EVENTS)
    if field is None or field.kind != "text" or field.shape:
        return False
    try:
        for _, texts in read_blocks(source, EVENTS):
            for text in set(texts):
                msgspec.json.decode(text, type=list[_Event])
    except msgspec.DecodeError:
        return False
    return True


def has_persistent(source: Source) -> bool:
    """Whether some episodes have that attribute, and it is LeRobot's messages in all that do."""
    numbers = range(len(source.episodes))
    if not any(PERSISTENT in source.attributes(number) for number in numbers):
        return False
    try:
        for number in numbers:
            _timed(source, number)
    except msgspec.ValidationError:
        return False
    return True


def events_column(source: Source, start: int, stop: int) -> pl.Series:
    texts = source.read([EVENTS], start, stop)[EVENTS]
    rows = [_plain(msgspec.json.decode(text, type=list[_Event])) for text in texts]
    return pl.Series(EVENTS, rows, _TYPES[EVENTS])


def persistent_column(source: Source, numbers: list[int], fps: float, is_restamped: bool) -> pl.Series:
    """Each episode's messages, in all of its rows. When frames get new times, each keeps its frame."""
    episodes, rows = source.episodes, []
    for number in numbers:
        messages = _timed(source, number)
        if is_restamped:
            times = source.read(["timestamp"], *episodes.span(number))["timestamp"].ravel().astype(np.float32)
            for message in messages:
                message.timestamp = int(times.searchsorted(np.float32(message.timestamp))) / fps
        rows.append(_plain(messages))
    by_episode = pl.Series(PERSISTENT, rows, _TYPES[PERSISTENT])
    return by_episode.gather(np.arange(len(numbers)).repeat(episodes.lengths[numbers]))


def _timed(source: Source, number: int) -> list[_Timed]:
    return msgspec.convert(source.attributes(number).get(PERSISTENT, []), list[_Timed])


def _plain(messages: list[_Event] | list[_Timed]) -> list[dict[str, Any]]:
    """A tool call is a JSON text."""
    rows: list[dict[str, Any]] = msgspec.to_builtins(messages)
    for row in rows:
        if calls := row["tool_calls"]:
            row["tool_calls"] = [c if isinstance(c, str) else msgspec.json.encode(c).decode() for c in calls]
    return rows
