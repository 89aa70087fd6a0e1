"""What a file is found to hold: runs of steps, and how each becomes a dict of columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import SEQUENCES, folded, text_of, unfit
from epistore.schemas.errors import DataError

Columns = Mapping[Any, Any]


class Run(NamedTuple):
    """How one run of steps is laid out. `columns` turns any value of that layout into a dict of columns."""

    words: str
    columns: Callable[[Any], Columns]
    flat_rows: bool = False
    places: Sequence[str] = ()  # the name of each place, if the steps are tuples


@dataclass
class Log:
    """Runs of steps by name. They are `listed` if the file gives them as episodes."""

    words: str
    run: Run
    items: Iterable[tuple[str, Any]]
    listed: bool
    beside: dict[str, Any] = field(default_factory=dict)
    may_be_unfinished: bool = False  # whether a listed episode with no end marked was cut short


def of_dict(value: Any) -> Columns:
    if not isinstance(found := plain(value), Mapping):
        raise DataError(unfit("a dict", found).cause)
    return found


def of_list(columns: Callable[[Any], Columns], value: Any) -> Columns:
    if not isinstance(found := plain(value), SEQUENCES) and not getattr(found, "ndim", 0):
        raise DataError(unfit("a list", found).cause)
    return columns(found) if len(found) else {}


def under(key: Any, run: Run, value: Any) -> Columns:
    """The steps under one key of a dict, and the dict's other values beside them."""
    table = dict(of_dict(value))
    if (own := next((name for name in table if folded(name) == folded(key)), None)) is None:
        raise DataError("the key is missing.", "Give every episode the same keys.", field=text_of(key))
    return with_others(run.columns(table.pop(own)), table)


def with_others(columns: Columns, others: Columns, prefix: str = "episode_") -> Columns:
    """Columns and the values beside them, which get a prefix where their key is taken. No steps give none."""
    return merged(columns, others, prefix) if columns else columns


def merged(first: Columns, second: Columns, prefix: str) -> dict[Any, Any]:
    """All values of two dicts. A key of the second that the first has too gets a prefix."""
    taken = {folded(key) for key in first}
    result = {}
    for key, value in second.items():
        name = key
        while folded(name) in taken or (name != key and name in second):
            name = f"{prefix}{text_of(name)}"
        result[name] = value
    return result | dict(first)
