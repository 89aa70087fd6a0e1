"""Logs that are too long to hold in memory, whose items come in batches."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from epistore.converters.assembly.ends.cutting import is_mark
from epistore.converters.assembly.logs.runs import Log
from epistore.converters.assembly.spool import EpisodeSpool, Pieces
from epistore.converters.assembly.tables import Table, is_task
from epistore.converters.containers.values import Faults
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe


class Stream(Protocol):
    """Items that can be gone through more than once."""

    def __iter__(self) -> Iterator[Any]: ...

    def batches(self) -> Iterator[list[Any]]: ...


class NotStreamable(Exception):
    """Only the whole log can tell how it is to be read, or what is wrong with it."""


@dataclass
class Numbered:
    """Episodes, each with its name."""

    episodes: Iterable[Any]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((f"episode_{number}", episode) for number, episode in enumerate(self.episodes))


@dataclass
class Batches:
    """One run of steps."""

    stream: Stream


def extended(log: Log, start: list[Any], stream: Stream) -> Log:
    """The log of a whole stream, from that of the items at its `start`."""
    items = [item for _, item in log.items]
    if not log.listed and items[0] is start:
        return replace(log, items=[("the file", Batches(stream))])
    if log.listed and list(map(id, items)) == list(map(id, start)):
        return replace(log, items=Numbered(stream))
    raise NotStreamable


def spool_steps(
    name: str, steps: Batches, table_of: Callable[[Any], Table], spool: EpisodeSpool, recipe: Recipe
) -> tuple[Table, Table]:
    """Adds the steps as one run. Gives its first rows, and all rows of the columns that tell of episodes."""
    first: Table | None = None
    length = 0
    faults = Faults()
    kept: dict[tuple[str, str], Pieces] = {}
    marks: dict[tuple[str, str], list[Array]] = {}
    for batch in steps.stream.batches():
        try:
            table = table_of(batch)
        except DataError as error:
            raise _moved(error, length) from None
        first = first or table
        if table.attributes or _form(table, recipe) != _form(first, recipe):
            raise NotStreamable
        first.left_out |= table.left_out
        for key, values in table.arrays.items():
            if recipe.needs(*key):
                kept.setdefault(key, spool.pieces()).append(values)
            else:
                first.left_out[key[0]] = key[1]
            if _tells_of_episodes(*key) and values.size == table.length:
                marks.setdefault(key, []).append(_compact(values))
        faults |= {length + row: _moved(fault, length) for row, fault in table.faults.items()}
        length += table.length
    if first is None or any(pieces.would_round() for pieces in kept.values()):
        raise NotStreamable
    spool.add_pieces(name, first, kept)
    return first, Table(length, {key: np.concatenate(marks.pop(key)) for key in list(marks)}, faults=faults)


def _tells_of_episodes(name: str, path: str) -> bool:
    return is_mark(name, path) or is_task(name)


def _form(table: Table, recipe: Recipe) -> dict[tuple[str, str], Any]:
    """What all batches must share: the keys, the shape of a step, and its kind of value."""
    return {
        key: (values.shape[1:], type(values.flat[0]) if values.dtype == object else None)
        for key, values in table.arrays.items()
        if recipe.needs(*key) or _tells_of_episodes(*key)
    }


def _compact(values: Array) -> Array:
    """An episode's id or task, if it is text, is held once and not for each step."""
    if values.dtype == object and isinstance(values.flat[0], str):
        return np.fromiter(map(sys.intern, values.flat), object, values.size)
    return values.copy()  # a view would keep the whole batch


def _moved(error: DataError, rows: int) -> DataError:
    """An error of a batch that has `rows` before it, with the rows counted from the start of the log."""
    if error.row is not None:
        error.row += rows
    error.cause = re.sub(r"(?<=but row )\d+(?= has it)", lambda row: str(int(row[0]) + rows), error.cause)
    return error.with_traceback(None)
