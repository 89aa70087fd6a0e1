"""CSV, parquet and Arrow files, a few megabytes of rows at a time."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from epistore.converters.containers import compression
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.tables import columnar, spreadsheet
from epistore.converters.containers.tables.sideways import upright
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account

_ARROW, _ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
_BATCH_BYTES = 16 << 20
_TEXT_BYTES = 4 << 20  # which are several times as large as cells
_MOST_CELL_LINES = 10_000
_FIRST_ROWS = 64  # which show how large a row is


class Batch(NamedTuple):
    """Rows of a table. Those of a CSV file are text, and have a `decimal_mark` and their `lines`."""

    frame: pl.DataFrame
    decimal_mark: str | None = None
    lines: Callable[[], Sequence[int]] | None = None


def batches(
    path: Path, account: Account, names: Sequence[str] = (), encoding: str | None = None
) -> Iterator[Batch]:
    """At least one batch, with the members of structs as columns. `names` stand in for the header."""
    start = compression.head(path, len(_ARROW))
    is_arrow = start.startswith((_ARROW, _ARROW_STREAM)) or path.suffix.lower() in (".arrow", ".feather")
    if not (is_arrow or is_parquet(path, start)):
        yield from _csv(path, account, names, encoding)
        return
    with columnar.translated_errors():
        for frame in slices_of(_arrow(path, start) if is_arrow else parquet_table(path)):
            named = renamed(frame, names)
            yield Batch(pl.DataFrame([leaf for column in named for leaf in columnar.leaves(column)]))


def is_parquet(path: Path, start: bytes) -> bool:
    return start.startswith(compression.PARQUET) or path.suffix.lower() == ".parquet"


def renamed(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """A table under the names of `--columns`, if it gives any."""
    if names and len(names) != frame.width:
        raise DataError(f"--columns has {len(names)} names, but the table has {frame.width} columns.")
    return frame.rename(dict(zip(frame.columns, names, strict=False)))


def _csv(path: Path, account: Account, names: Sequence[str], encoding: str | None) -> Iterator[Batch]:
    """The first stretch of text decides the delimiter, the header and the decimal mark."""
    stretches = upright(stretches_of(path, account, encoding), account)
    head = next(stretches)
    sheet = spreadsheet.Sheet.of(head, account, names)
    places: dict[str, str] = {}
    mark, line = None, sheet.lines_before
    for text in chain([sheet.body(head)], stretches):
        frame = sheet.cells(text, line)
        places = places or spreadsheet.named_places(frame, sheet.names, bool(names))
        if stray := [c.name for c in frame if c.name not in places and c.count()]:
            cause = f"column {int(stray[0]) + 1} has no name, but has values after line {line:,}."
            raise DataError(cause, "Name it in the header, or name all with --columns.")
        frame = frame.select(list(places)).rename(places)
        mark = mark or spreadsheet.decimal_mark(frame, sheet.delimiter, account)
        yield Batch(frame, mark, cache(partial(sheet.lines, text, line)))
        line += text.count("\n")


def stretches_of(path: Path, account: Account, encoding: str | None) -> Iterator[str]:
    """A file's text, cut between rows. Only a short file's encoding is guessed."""
    head = compression.head(path, _TEXT_BYTES)
    if len(head) < _TEXT_BYTES:
        yield spreadsheet.decoded(head, str(path), account, encoding)
        return
    budget = Budget(path.stat().st_size)
    encoding = spreadsheet.expected_encoding(head, encoding)
    with compression.opened(path) as stream, io.TextIOWrapper(stream, encoding) as file:
        try:
            while text := file.read(_TEXT_BYTES) + file.readline():
                lines, quotes = [text], text.count('"')
                while quotes % 2 and len(lines) < _MOST_CELL_LINES and (more := file.readline()):
                    lines.append(more)  # a quoted cell goes on
                    quotes += more.count('"')
                budget.spend(sum(map(len, lines)))
                yield spreadsheet.without_marks("".join(lines))
        except UnicodeError:
            raise spreadsheet.not_in_encoding(encoding, flags=["--encoding", "cp1252"]) from None


def parquet_table(path: Path) -> pl.LazyFrame:
    if path.suffix.lower() in compression.SUFFIXES:
        return pl.scan_parquet(compression.read_all(path))
    return columnar.scan(path)


def _arrow(path: Path, start: bytes) -> pl.LazyFrame:
    if start.startswith(_ARROW_STREAM):  # it has no index, so it is read whole
        return pl.read_ipc_stream(compression.read_all(path)).lazy()
    return pl.scan_ipc(path.absolute(), glob=False, hive_partitioning=False)


def slices_of(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    first = table.head(_FIRST_ROWS).collect()
    if len(first) < _FIRST_ROWS:
        yield first
        return
    rows = max(1, int(_BATCH_BYTES * len(first) / max(1, first.estimated_size())))
    for start in range(0, table.select(pl.len()).collect().item(), rows):
        yield table.slice(start, rows).collect()
