"""Rows of a CSV file. Unlike a table of numbers, its cells keep their spaces, and stay text."""

import ast
import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from epistore.converters.containers.values import Unfit, check_distinct
from epistore.prep.chat.calls import parsed
from epistore.prep.chat.rows import ANSWERS, PROMPTS, SIDE_KEYS, TURNS
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account
from epistore.schemas.wording import counted

_DELIMITERS = ",;\t|"
_LOOKED_AT = 20  # rows
_MOST_CELL_CHARACTERS = 1 << 26
_KNOWN = {*TURNS, *PROMPTS, *ANSWERS, *SIDE_KEYS[0], *SIDE_KEYS[1], "text"}
_STRUCTURED = {
    *TURNS,
    *("history", "stop_strings", "extra_env_info", "chat_template_kwargs"),
    *("completions", "responses", "generations", "answers", "ranks", "scores", "rewards", "ratings"),
}
_NUMBERS = ("loss_multiplier", "better_response_id", "overall_preference", "labels")


def rows(stretches: Iterator[str], account: Account) -> Iterator[tuple[Any, int]]:
    """Each row, or `Unfit`, with its first line. `stretches` are the file's text, cut between rows."""
    csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARACTERS))
    head = next(stretches)
    delimiter, titles = _layout(head)
    if titles:
        account.note(f"What is above the header is not read: {counted(titles, 'title row')}.")
    lines = chain.from_iterable(map(io.StringIO, chain([head], stretches)))
    records = islice(_records(lines, delimiter), titles, None)
    header, _ = next(records, ([], 0))
    names = [name.strip() for name in header]
    check_distinct(filter(None, names))
    for cells, line in records:
        if cells != header:  # files that were joined repeat it
            yield _row(names, cells), line


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """The rows that have any content. A quote that is never closed would swallow those after it."""
    lines = iter(lines)
    start = list(islice(lines, _LOOKED_AT))
    header = next((line for line in start if delimiter in line), "")
    is_spaced = header.count(f"{delimiter} ") == header.count(delimiter) > 0
    reader = csv.reader(chain(start, lines), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield cells, line
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = "Put quotes round the whole cell, and double each quote inside it."
        raise DataError(f"the row that starts on line {line} is not CSV: {error}.", remedy) from None


def _layout(head: str) -> tuple[str, int]:
    """The delimiter, and the place of the header: the first row with a known name, or with two."""
    found = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(DataError):
            for place, (cells, _) in enumerate(islice(_records(io.StringIO(head), delimiter), _LOOKED_AT)):
                names = [cell.strip().lower() for cell in cells if cell.strip()]
                is_known = not _KNOWN.isdisjoint(names)
                if is_known or len(names) > 1:
                    found.append((not is_known, place, -len(cells), _DELIMITERS.index(delimiter)))
    if not found:
        return ",", 0
    _, place, _, number = min(found)
    return _DELIMITERS[number], place


def _row(names: list[str], cells: list[str]) -> Any:
    if any(cell.strip() for cell in cells[len(names) :]):
        return Unfit(f"it has {len(cells)} cells under {len(names)} names: a cell may lack its quotes.")
    named = enumerate(zip(names, cells, strict=False), 1)
    return {name or f"column_{place}": _value(name.lower(), cell) for place, (name, cell) in named if cell}


def _value(name: str, cell: str) -> Any:
    """A list is written as JSON, or by pandas as Python. What is said stays text, unless it is messages."""
    if name in _NUMBERS:
        return parsed(cell)
    if not cell.startswith(("[", "{")):
        return cell
    if isinstance(value := parsed(cell), str):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            # pandas writes an array of messages with a line break, and no comma, between them
            value = ast.literal_eval(cell.replace("}\n {", "}, {"))
    entries = value if isinstance(value, list) else [value]
    if entries and all(isinstance(entry, dict) and _is_message(entry) for entry in entries):
        return value
    return value if name in _STRUCTURED and isinstance(value, list | dict) else cell


def _is_message(entry: dict[Any, Any]) -> bool:
    return entry.keys() >= {"role", "content"} or entry.keys() >= {"from", "value"}
