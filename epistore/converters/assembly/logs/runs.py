"""What a file is found to hold: runs of steps, and how each becomes a dict of columns."""

from collections.abc import Callable, Mapping, Sequence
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


@dataclass
class Log:
    """Runs of steps by name. They are `listed` if the file gives them as episodes."""

    words: str
    run: Run
    items: Sequence[tuple[str, Any]]
    listed: bool
    beside: dict[str, Any] = field(default_factory=dict)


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
    inner = run.columns(table.pop(own))
    if not inner:
        return inner
    taken = {folded(name) for name in inner}
    beside = {f"episode_{name}" if folded(name) in taken else name: item for name, item in table.items()}
    return beside | dict(inner)
