"""Changing one row of an edits file. Its other rows, notes, titles and delimiter stay."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from epistore.converters.containers.tables.spreadsheet import decoded
from epistore.converters.edits_file import COLUMNS, csv_table, edit_of, is_json, json_rows
from epistore.schemas.edits import Edit
from epistore.schemas.source import Account

Cell = bool | int | str | None  # None empties a cell


def with_row(path: Path, edit: Edit, cells: Mapping[str, Cell], encoding: str | None) -> bytes:
    """The content of the file, in UTF-8, with `cells` in the row of `edit`.

    An edit without a line gets a new row, and a row that is left with nothing to say is removed. A file
    that is missing or empty becomes JSON if its name ends in `.json`, and otherwise CSV.
    """
    data = path.read_bytes() if path.exists() else b""
    blank = "[]" if path.suffix.lower() == ".json" else ",".join(COLUMNS)
    content = decoded(data, str(path), Account(), encoding) or blank
    update = _in_json if is_json(content) else _in_csv
    text = update(content, edit, cells)
    # The mark outweighs --encoding, and tells a spreadsheet that the file's encoding has changed.
    was_plain = not data.startswith(codecs.BOM_UTF8) and data.decode(errors="ignore").encode() == data
    return text.encode("utf-8" if was_plain and encoding is None else "utf-8-sig")


def _in_json(content: str, edit: Edit, cells: Mapping[str, Cell]) -> str:
    lined = list(json_rows(content))
    rows = [row for _, row in lined]
    if edit.line is None:
        row: dict[str, Cell] = {"episode": edit.episode}
        rows.append(row)
    else:
        row = next(own for line, own in lined if edit_of(line, own) == edit)
    row.update(cells)
    for name in [name for name, value in cells.items() if value is None]:
        del row[name]
    if _says_nothing(row.items()):
        rows.remove(row)
    return "[\n" + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\n]\n"


def _in_csv(content: str, edit: Edit, cells: Mapping[str, Cell]) -> str:
    delimiter, header_line, rows = csv_table(content)
    header = rows[header_line]
    added = [name for name in cells if name not in map(str.lower, header)]
    for own in [own for own in rows.values() if own == header]:  # a header may be repeated further down
        own += added
    names = [name.lower() for name in header]

    line = edit.line or max(rows) + 1
    row = rows.setdefault(line, [])
    row += [""] * (len(names) - len(row))
    if edit.line is None:
        cells = {"episode": edit.episode, **cells}
    for name, value in cells.items():
        row[names.index(name)] = _csv_cell(value)
    if _says_nothing(zip(names, row, strict=False)):
        del rows[line]

    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows.values())
    return text.getvalue()


def _csv_cell(value: Cell) -> str:
    if value is None:
        return ""
    return "yes" if value is True else str(value)


def _says_nothing(cells: Iterable[tuple[str, object]]) -> bool:
    return all(name in ("episode", "") or value in (None, "") for name, value in cells)
