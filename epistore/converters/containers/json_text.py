"""Parsing JSON and JSON Lines, however they were saved, with errors that name the line and the row."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from epistore.converters.containers import compression
from epistore.converters.containers.values import Unfit, to_json, too_deep
from epistore.schemas.errors import DataError

LINE_BREAK = re.compile(r"\r\n?|\n")  # `splitlines` also cuts at characters that JSON text may hold
_COMMA = re.compile(r"\s*,\s*")


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. `errors` is that of `bytes.decode`."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not valid {error.encoding.upper()} ({error.reason})."
        raise DataError(cause, "Save the file as UTF-8, and check that it is whole.") from None


def start_of(path: Path, size: int = 4096) -> str:
    """The first text of a file, which may be packed. Bytes that are no text are passed over."""
    return decode(compression.head(path, size), "ignore")


def parse(data: bytes, keep_going: bool = False) -> Any:
    """The one value of a JSON file, or the list of its lines. With `keep_going` a bad line is `Unfit`."""
    if json.detect_encoding(data) != "utf-8":
        data = decode(data).encode("utf-8", "surrogatepass")
    try:
        for parser in (msgspec.json.decode, msgspec.json.Decoder().decode_lines):
            try:
                return parser(data)
            except (msgspec.MsgspecError, UnicodeDecodeError):
                continue
        return _leniently(decode(data), keep_going)
    except RecursionError:
        raise too_deep() from None


def read_object(path: Path) -> dict[str, Any]:
    """A file of metadata."""
    try:
        if isinstance(document := parse(path.read_bytes()), dict):
            return dict(to_json(document))
        raise DataError("expected a JSON object.", "Mend or remove it.")
    except DataError as error:
        raise DataError(f"its {path.name} cannot be read: {error.cause}", error.remedy) from None


def _leniently(content: str, keep_going: bool) -> Any:
    """Python's parser is slower, but takes NaN and Infinity, and knows lines and columns."""
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        failure = error
    except ValueError as error:
        raise DataError(f"it is not valid JSON: {error}.", "Mend it.") from None
    lines = [(n, line) for n, line in enumerate(LINE_BREAK.split(content), 1) if line.strip()]
    if len(lines) > 1 and any(is_whole(line) for _, line in lines[:2]) and lines[0][1].strip() not in "[{":
        return [parse_line(line, number, row, keep_going) for row, (number, line) in enumerate(lines)]
    place = f"line {failure.lineno}, column {failure.colno}"
    row = _row(content, failure.pos)
    if failure.pos >= len(content.rstrip()) or failure.msg.startswith("Unterminated"):
        raise DataError(f"the file is cut off at {place}.", "Copy or save it again.", row=row)
    raise DataError(f"it is not valid JSON at {place}: {failure.msg}.", "Mend it there.", row=row)


def loads(line: str) -> Any:
    """The value on one line. Raises ValueError if it is not JSON."""
    try:
        return msgspec.json.decode(line)
    except (msgspec.MsgspecError, UnicodeError):
        return json.loads(line.lstrip("\ufeff"))  # files that were joined keep their byte-order marks


def parse_line(line: str, number: int, row: int, keep_going: bool) -> Any:
    """One line of JSON Lines. Its `number` counts from 1, and its `row` counts the values before it."""
    try:
        return loads(line)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        cause = f"line {number} is not valid JSON: {getattr(error, 'msg', error)}."
    if not keep_going:
        raise DataError(cause, "Mend the line, or leave its episode out with --skip-bad.", row=row)
    return Unfit(cause)


def is_whole(line: str) -> bool:
    """Whether a line is a list or an object by itself."""
    try:
        return isinstance(json.loads(line), list | dict)
    except (ValueError, RecursionError):
        return False


def _row(content: str, position: int) -> int | None:
    """How many items of the first list of lists or dicts are whole before a position."""
    if not (start := re.search(r"\[\s*(?=[\[{])", content)) or start.end() > position:
        return None
    next_value = json.JSONDecoder().raw_decode
    place, row = start.end(), 0
    try:
        while comma := _COMMA.match(content, next_value(content, place)[1]):
            place, row = comma.end(), row + 1
    except ValueError:
        return row
    return None
