"""Reading the file of `--edits`: CSV or JSON, with a row for each episode to change."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epistore.converters.containers import json_text
from epistore.converters.containers.compression import ZIP
from epistore.converters.containers.tables.cells import TRUTHS
from epistore.converters.containers.tables.spreadsheet import decoded
from epistore.schemas.edits import Edit, EditsFile
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_EDITS_BYTES
from epistore.schemas.source import Account
from epistore.schemas.wording import byte_size, choices

COLUMNS = ("episode", "drop", "start", "stop", "task", "split")
_REMARKS = ("note", "notes", "comment", "comments", "reason")  # columns for people, which are not read
_MARKS = TRUTHS | {"1": "1", "1.0": "1", "y": "1", "x": "1", "drop": "1", "0": "0", "0.0": "0", "n": "0"}
_HEADER = f"Start the file with a row of names, such as {','.join(COLUMNS)}."

_Row = tuple[int, dict[str, Any]]  # a line, and its cells by column


def read_edits(path: str, account: Account, encoding: str | None = None) -> EditsFile:
    """The rows of a file, each checked by itself. Whether they fit the episodes is not known here."""
    try:
        content = decoded(_bytes(Path(path).expanduser()), path, account, encoding)
        rows = json_rows(content) if is_json(content) else _csv_rows(content)
        return EditsFile(path, tuple(edit_of(line, cells) for line, cells in rows))
    except DataError as error:
        raise error.at(file=path) from None


def _bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_EDITS_BYTES + 1)
    except OSError as error:
        raise DataError(f"the edits file cannot be read: {error.strerror}.", "Check its path.") from None
    if len(data) > MAX_EDITS_BYTES:
        raise DataError(f"an edits file may have {byte_size(MAX_EDITS_BYTES)}.", "Check its path.")
    if data.startswith(ZIP):
        raise DataError("this is a workbook or an archive.", "Save the sheet as CSV.")
    return data


def is_json(content: str) -> bool:
    return content.lstrip().startswith(("[", "{"))


def json_rows(content: str) -> Iterator[_Row]:
    document = json_text.parse(content.encode())
    if isinstance(document, dict):
        document = document["edits"] if list(document) == ["edits"] else [document]
    if not isinstance(document, list) or not all(isinstance(row, dict) for row in document):
        raise DataError("expected a list of objects.", 'Write such as [{"episode": 3, "drop": true}].')
    # Rows hold no objects, so they open at the last braces that are outside of strings.
    bare = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", content)
    lines = [number for number, text in enumerate(bare.split("\n"), 1) for _ in range(text.count("{"))]
    for line, row in zip(lines[len(lines) - len(document) :], document, strict=True):
        yield line, dict(zip(_column_names(list(row), line), row.values(), strict=True))


def _csv_rows(content: str) -> Iterator[_Row]:
    _, header_line, rows = csv_table(content)
    header = rows[header_line]
    names = _column_names(header, header_line)
    margin = next(place for place, name in enumerate(names) if name)  # such as the index of pandas
    for line, cells in rows.items():
        if line < header_line or cells == header:
            continue
        for place, cell in enumerate(cells[margin:], margin):
            if cell and not (place < len(names) and names[place]):
                remedy = "Name the column, or quote a task that holds the delimiter."
                raise DataError(f"'{cell}' is in a column with no name.", remedy, line=line)
        if any(cells[margin:]):
            yield line, dict(zip(names, cells, strict=False))


def csv_table(content: str) -> tuple[str, int, dict[int, list[str]]]:
    """The delimiter, the header's line, and every row by its last line. Titles may be above the header."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = {reader.line_num: [cell.strip() for cell in cells] for cells in reader}  # noqa: B035
        except csv.Error as error:
            raise DataError(f"this is not CSV: {error}.", "Mend it.", line=reader.line_num) from None
        for line, cells in rows.items():
            if "episode" in map(str.lower, cells) and sum(map(bool, cells)) > 1:
                return delimiter, line, rows
    raise DataError("no row names the column 'episode' and one to change.", _HEADER, line=1)


def _column_names(given: list[str], line: int) -> list[str]:
    names = [name.strip().lower() for name in given]
    for name in filter(None, names):
        if name not in COLUMNS + _REMARKS:
            raise DataError(f"there is no column '{name}'.", choices(name, [*COLUMNS, "note"]), line=line)
        if names.count(name) > 1:
            raise DataError(f"two columns are named '{name}'.", "Keep one.", line=line)
    return names


def edit_of(line: int, cells: dict[str, Any]) -> Edit:
    try:
        texts = {name: _text(name, cells.get(name)) for name in COLUMNS}
        if not texts["episode"]:
            raise DataError("the row names no episode.", "Give its number or name.")
        is_number = re.fullmatch(r"(0|[1-9]\d{0,17})([.,]0{1,2})?", texts["episode"])
        return Edit(
            episode=int(is_number[1]) if is_number else texts["episode"],
            drop=_is_marked(texts["drop"]),
            start=_step("start", texts["start"]),
            stop=_step("stop", texts["stop"]),
            task=texts["task"] or None,
            split=texts["split"] or None,
            line=line,
        )
    except DataError as error:
        raise error.at(line=line) from None


def _text(column: str, value: Any) -> str:
    if isinstance(value, list | dict):
        raise DataError(f"{column} has several values.", "Give one, and a row for each episode.")
    is_empty = value is None or value != value  # pandas writes NaN
    return "" if is_empty else str(value).replace("\xa0", " ").strip()


def _is_marked(text: str) -> bool:
    if text and text.lower() not in _MARKS:
        raise DataError(f"drop is '{text}'.", "Write yes or no, or leave it empty.")
    return _MARKS.get(text.lower()) == "1"


def _step(column: str, text: str) -> int | None:
    """Steps are whole, so a mark before three digits is one between thousands."""
    if not text:
        return None
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?0?\d", text) and float(text).is_integer():
        return int(float(text))
    whole = re.fullmatch(r"\+?(\d{1,18}|[1-9]\d{0,2}(?:[\s,.'\u2019]\d{3}){1,5})(?:[.,]0{1,2})?", text)
    if whole is None:
        raise DataError(f"{column} is '{text}'.", "Give a whole number of steps from 0, or leave it empty.")
    return int(re.sub(r"\D", "", whole[1]))
