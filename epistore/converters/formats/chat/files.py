"""Telling files of conversations from other logs, and reading their rows."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from epistore.converters.assembly.keys.naming import usual_name
from epistore.converters.containers import compression, json_text
from epistore.converters.containers.json_lines import JsonLines
from epistore.converters.containers.values import Unfit, too_deep
from epistore.converters.formats.chat import sheets
from epistore.prep.chat.calls import parsed, without_absent_keys
from epistore.prep.chat.messages import given
from epistore.prep.chat.rows import PROMPTS, TURNS, kind_of
from epistore.schemas.errors import DataError
from epistore.schemas.source import Account

Numbered = tuple[Any, int]  # a row, or `Unfit`, and its line, which is 0 where there are no lines

_HEAD_BYTES = 1 << 18
_LOOKED_AT = 8  # rows
_WRAPPED = re.compile(r'\s*(?:\{\s*"(?:data|rows|train|examples|samples)"\s*:\s*)?\[\s*(?=\{)')
_KEY = re.compile(r'"(\w+)"\s*:\s*(["\[{])')
_GAP = re.compile(r"[\s,]*")


def detect(path: Path) -> bool:
    head = compression.head(path, _HEAD_BYTES)
    if head.startswith(compression.PARQUET):
        import polars as pl

        with (
            contextlib.suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError),
            path.open("rb") as file,
        ):
            types = pl.read_parquet_schema(file)
            sample: dict[str, Any] = {name: [] if kind.is_nested() else 0 for name, kind in types.items()}
            return is_chat(sample | {name: "" for name, kind in types.items() if kind == pl.String})
        return False
    content = json_text.decode(head, "ignore")
    if _is_sheet(path):
        return _is_sheet_of_chats(content)
    # A comment above JSON Lines is a bad line, which an error names. Other files may only quote rows.
    starts_as_json = content.lstrip().startswith(("[", "{"))
    if not starts_as_json and ".jsonl" not in path.suffixes:
        return False
    rows = [row for row, _ in islice(_objects(content), _LOOKED_AT)]
    if starts_as_json and not rows:  # a row that is longer than the head, or broken, still shows its keys
        rows = [{key: "" if opening == '"' else [] for key, opening in _KEY.findall(content)}]
    return any(map(is_chat, rows))


def _is_sheet_of_chats(head: str) -> bool:
    with contextlib.suppress(DataError):  # the head may end inside a cell
        for row, _ in islice(sheets.rows(iter([re.sub(r"\r\n?", "\n", head)]), Account()), _LOOKED_AT):
            cells = {name: parsed(cell) for name, cell in row.items()} if isinstance(row, dict) else {}
            if is_chat(cells) and (kind_of(cells) == "conversation" or is_mostly_text(cells)):
                return True
    return False


def is_mostly_text(row: Mapping[str, Any]) -> bool:
    """A log of numbers may have a column called `text` too."""
    texts = sum(not _is_numeric(value) for value in given(row).values())
    return 2 * texts >= len(given(row))


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return not value or not isinstance(value[0], str | dict)
    return not isinstance(value, str | dict)


def is_chat(row: Any) -> bool:
    if not isinstance(row, Mapping) or (kind := kind_of(row)) is None:
        return False
    own = given(row)
    acts = {usual_name(key) for key in own} & {"action", "obs"} or own.keys() & {"j_left", "j_left_x"}
    if "action" in acts or (acts and kind in ("prompt", "text")):  # a robot's log may have an instruction
        return False
    if kind == "text":
        return isinstance(own["text"], str) and is_mostly_text(own)
    return kind == "preference" or any(
        isinstance(own.get(key), str | list) for key in (*TURNS, *PROMPTS, "input")
    )


def _objects(content: str) -> Iterator[tuple[Any, int]]:
    """The rows of a JSON list or of JSON Lines with their offsets, as far as they can be parsed."""
    decode = json.JSONDecoder().raw_decode
    start = _WRAPPED.match(content)
    place = start.end() if start else 0
    while (place := _GAP.match(content, place).end()) < len(content):  # type: ignore[union-attr]
        try:
            row, end = decode(content, place)
            yield row, place
        except (ValueError, RecursionError):
            following = re.compile(r"[\r\n]\{").search(content, place)
            end = following.end() - 1 if following and not start else len(content)
        place = end


def read(path: Path, account: Account, encoding: str | None) -> Iterator[Numbered]:
    """The rows in order. A JSON list is read whole, and the other formats a piece at a time."""
    head = compression.head(path, _HEAD_BYTES)
    try:
        if head.startswith(compression.PARQUET):
            yield from _table_rows(path)
        elif _is_sheet(path):
            yield from _sheet_rows(path, account, encoding)
        elif not _WRAPPED.match(json_text.decode(head, "ignore")) and _has_rows_as_lines(path):
            yield from ((_parse(line), number) for number, line in _filled_lines(path))
        else:
            yield from _listed_rows(compression.read_all(path))
    except RecursionError:
        raise too_deep() from None


def _table_rows(path: Path) -> Iterator[Numbered]:
    from epistore.converters.containers.tables import columnar, table_files

    with columnar.translated_errors():
        for frame in table_files.slices_of(table_files.parquet_table(path)):
            for row in frame.iter_rows(named=True):
                yield without_absent_keys(row), 0


def _is_sheet(path: Path) -> bool:
    return not {".csv", ".tsv"}.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:])


def _sheet_rows(path: Path, account: Account, encoding: str | None) -> Iterator[Numbered]:
    from epistore.converters.containers.tables import table_files  # polars is slow to import

    return sheets.rows(table_files.stretches_of(path, account, encoding), account)


def _has_rows_as_lines(path: Path) -> bool:
    lines = islice(_filled_lines(path), _LOOKED_AT)
    return any(line[0] == "{" and line.rstrip().endswith("}") for _, line in lines)


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    lines = chain.from_iterable(JsonLines(path, keep_going=False).pieces())
    try:
        yield from ((number, line) for number, line in enumerate(lines, 1) if line and not line.isspace())
    except UnicodeDecodeError:
        json_text.decode(compression.read_all(path))  # which raises the error that names the line
        raise


def _listed_rows(data: bytes) -> Iterator[Numbered]:
    content, value = json_text.decode(data), json_text.parse(data)
    if isinstance(value, dict):
        value = next(iter(value.values())) if _WRAPPED.match(content) else [value]
    if not isinstance(value, list):
        raise DataError("expected a list of rows.", "Save one JSON object for each line.")
    return zip(value, chain(_first_lines(content), repeat(0)), strict=False)


def _first_lines(content: str) -> Iterator[int]:
    line, before = 1, 0
    for _, place in _objects(content):
        line += len(json_text.LINE_BREAK.findall(content, before, place))
        yield line
        before = place


def _parse(line: str) -> Any:
    try:
        return json_text.loads(line)
    except ValueError as error:
        return Unfit(f"it is not valid JSON: {getattr(error, 'msg', error)}.")
