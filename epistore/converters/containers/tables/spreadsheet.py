"""CSV as programs and spreadsheets save it: any delimiter or encoding, titles, gaps, decimal commas."""

import codecs
import contextlib
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from epistore.converters.containers.tables.cells import TRUTHS, Rounded, typed
from epistore.converters.containers.values import check_distinct
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.source import Account
from epistore.schemas.wording import counted

_PLAIN_NUMBER = re.compile(r"[-+−]?[\d.,]*\d\.?([eE][-+]?\d+)?|[\[(].*[\])]", re.DOTALL)
_CODE_PAGES = ("cp1252", "latin-1")  # what Excel calls plain CSV, and one that takes any byte
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)
_SAMPLE_ROWS = 60
_EXAMPLE = ("frame", "j_left_x", "j_left_y", "A", "X", "RB", "B", "Y", "LB", "...")


class NoHeader(UnrelatedFile):
    """A table's columns have no names. `rows` are its first."""

    rows: Sequence[list[str]] = ()


class Sheet(NamedTuple):
    """How a file lays out its table. `names` are by place, and the rows start after `lines_before`."""

    delimiter: str
    width: int
    names: list[str]
    has_header: bool
    lines_before: int

    @classmethod
    def of(cls, content: str, account: Account, names: Sequence[str]) -> "Sheet":
        """From the start of a file's text. `names` stand in for the header."""
        delimiter, rows = _split(content)
        first = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells, rows)), len(rows))
        # The header is the fullest row above the data. Its first cell does not count: pandas leaves it empty.
        header = max(range(first), key=lambda i: sum(map(bool, rows[i][1][1:])), default=None)
        width = max((len(cells) for _, cells in rows[header or 0 : first + 1]), default=0)
        if header is not None and 2 * sum(map(bool, rows[header][1])) < _width(rows[first:] or rows):
            header = None  # only a title
        if header is None and len(rows) > 1 and _is_numbering(rows[first][1]):
            header, width = first, len(rows[first][1])
            margin = rows[first][1].index("0")  # pandas' index comes before it
            if not names:
                raise _no_header([cells[margin:] for _, cells in rows[first + 1 :]])
            names = [""] * margin + list(names)
        if header is None and not names:
            raise _no_header([cells for _, cells in rows[first:] or rows])
        titles, start = (first, first) if header is None else (header, header + 1)
        if titles:
            verb = "is" if titles == 1 else "are"
            account.note(f"{counted(titles, 'title row')} above the table {verb} not read.")
        own = list(names) or _without_comment_sign(rows[header or 0][1], delimiter)
        lines_before = rows[start - 1][0] if start else 0
        return cls(delimiter, max(width, len(names)), own, header is not None, lines_before)

    def body(self, content: str) -> str:
        """The text that `of` was given, without what is above the rows."""
        lines = content.split("\n", self.lines_before)
        return lines[-1] if len(lines) > self.lines_before else ""

    def cells(self, text: str, lines_before: int) -> pl.DataFrame:
        """The rows of a stretch of text, with a column of text for each place."""
        frame = _cells(text, self.delimiter, self.width, lines_before)
        if not self.has_header:
            return frame
        repeats = pl.all_horizontal(pl.nth(place) == name for place, name in enumerate(self.names) if name)
        return frame.filter(~repeats.fill_null(False))  # a log that was appended to repeats its header

    def lines(self, text: str, lines_before: int) -> list[int]:
        """The last line of each row that `cells` gives."""
        rows = _rows(text, self.delimiter)
        return [lines_before + line for line, cells in rows if cells[: len(self.names)] != self.names]


def _no_header(rows: list[list[str]]) -> NoHeader:
    count = _width(list(enumerate(rows)))
    remedy = f"Name them in order, such as --columns {','.join(_EXAMPLE[:count])}"
    error = NoHeader(f"its {counted(count, 'column')} have no header.", remedy)
    error.rows = rows
    return error


def _is_numbering(cells: list[str]) -> bool:
    """Whether a row is the header that pandas gives columns without names."""
    numbers = cells if cells[0] else cells[1:]
    return len(numbers) > 3 and numbers == [str(place) for place in range(len(numbers))]


def _without_comment_sign(names: list[str], delimiter: str) -> list[str]:
    """NumPy's `savetxt` puts one before the header."""
    return names[1:] if delimiter == " " and names[0] == "#" else [names[0].removeprefix("# "), *names[1:]]


def read_csv(
    data: bytes, label: str, account: Account, names: Sequence[str] = (), encoding: str | None = None
) -> pl.DataFrame:
    """Columns of whole numbers, numbers, lists of numbers or text. `names` stand in for the header."""
    content = decoded(data, label, account, encoding)
    sheet = Sheet.of(content, account, names)
    frame = sheet.cells(sheet.body(content), sheet.lines_before)
    places = named_places(frame, sheet.names, bool(names))
    frame = frame.select(list(places)).rename(places)
    mark = decimal_mark(frame, sheet.delimiter, account)
    columns = []
    for column in frame:
        try:
            columns.append(typed(column, mark))
        except Rounded as error:
            account.warn("ambiguous", f"{label}: the column {column.name} is kept as text, since {error}.")
            columns.append(column)
    return pl.DataFrame(columns)


def decoded(data: bytes, label: str, account: Account, encoding: str | None) -> str:
    """The text of a whole file."""
    from bs4 import UnicodeDammit  # slow to import

    if data in (b"", *_MARKS):  # bs4 would warn that it decoded nothing
        return ""
    expected = expected_encoding(data, encoding)
    # The first that decodes every byte is taken. Libraries that guess from statistics misread short files.
    found = UnicodeDammit(data, user_encodings=[expected, *_CODE_PAGES])
    guess = found.original_encoding if found.original_encoding in {*_CODE_PAGES} - {expected} else None
    if guess and (encoding or expected != "utf-8" or b"\0" in data):
        raise not_in_encoding(expected)
    if guess:
        account.warn(
            "ambiguous",
            f"{label} is not UTF-8, and is read as {guess}, which is a guess. If its text is garbled, "
            f"name the encoding, such as --encoding shift_jis. If it is right, add --encoding {guess}.",
        )
    content = found.unicode_markup or ""
    return without_marks(content.replace("\r\n", "\n").replace("\r", "\n"))


def without_marks(text: str) -> str:
    """Text without the `sep=` line that Excel reads at its start, and the Ctrl-Z that DOS puts at its end."""
    return re.sub(r'\A"?sep=."?\n', "\n", text.rstrip("\x1a"))


def expected_encoding(start: bytes, given: str | None) -> str:
    """A byte-order mark counts for more than the encoding that the user has `given`."""
    return given if given and not start.startswith(_MARKS) else json.detect_encoding(start)


def not_in_encoding(encoding: str, flags: Sequence[str] = ()) -> DataError:
    cause = f"it is not valid {encoding.removesuffix('-sig').upper()}."
    remedy = "Check that it is whole. Then save it as UTF-8, or name its encoding with --encoding."
    return DataError(cause, remedy, flags=flags)


def _rows(content: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that have any content, each with the number of its last line."""
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise DataError(f"line {reader.line_num} is not CSV: {error}.", "Mend it.") from None


def _split(content: str) -> tuple[str, list[tuple[int, list[str]]]]:
    """The delimiter that gives the most rows of one width. A comma comes last, as it may be a decimal one."""
    options = [(d, list(islice(_rows(content[: 1 << 20], d), _SAMPLE_ROWS))) for d in ";\t|,"]

    def evenness(option: tuple[str, list[tuple[int, list[str]]]]) -> int:
        widths = Counter(len(cells) for _, cells in option[1] if len(cells) > 1)
        return max(widths.values(), default=0)

    if any(map(evenness, options)):
        return max(options, key=evenness)
    spaced = " ", list(islice(_rows(content[: 1 << 20], " "), _SAMPLE_ROWS))  # as NumPy's `savetxt` writes
    return spaced if evenness(spaced) > max(1, len(spaced[1]) // 2) else options[-1]


def _width(rows: Sequence[tuple[int, list[str]]]) -> int:
    return Counter(sum(map(bool, cells)) for _, cells in rows).most_common(1)[0][0] if rows else 0


def _is_data(cells: list[str], rows: Sequence[tuple[int, list[str]]]) -> bool:
    values = sum(cell.lower() in TRUTHS or bool(_PLAIN_NUMBER.fullmatch(cell)) for cell in cells)
    return values > 0 and 2 * values >= _width(rows[len(rows) // 2 :]) - 1 and (values > 1 or len(cells) < 4)


def _cells(body: str, delimiter: str, width: int, lines_before: int) -> pl.DataFrame:
    """polars is quick, but takes a space after a delimiter for text, and cannot tell a bad row's line."""
    schema = {str(place): pl.String for place in range(width)}
    frame = None
    if delimiter != " " and f'{delimiter} "' not in body:
        data = (delimiter * (width - 1) + "\n" + body).encode()  # the first row sets the width
        with contextlib.suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
    if frame is None:
        frame = pl.DataFrame(_rows_of_width(body, delimiter, width, lines_before), schema, orient="row")
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))


def _rows_of_width(body: str, delimiter: str, width: int, lines_before: int) -> list[list[str]]:
    rows: list[list[str]] = []
    for line, cells in _rows(body, delimiter):
        if any(cells[width:]):
            cause = f"line {lines_before + line} has {len(cells)} cells, but the table has {width} columns."
            raise DataError(cause, "Mend it, and quote cells that hold the delimiter.", row=len(rows))
        rows.append(cells[:width] + [""] * (width - len(cells)))
    return rows


def named_places(frame: pl.DataFrame, names: list[str], given: bool) -> dict[str, str]:
    """The name of each column of `Sheet.cells`. Those with neither a name nor a value are a margin."""
    padded = names + [""] * (frame.width - len(names))
    columns = [(n, c) for n, c in zip(padded, frame, strict=True) if n or c.null_count() < len(c)]
    filled = sum(column.null_count() < len(column) for column in frame)
    if given and len(frame) and (len(columns) != len(names) or filled < len(names)):
        raise DataError(
            f"--columns has {len(names)} names, but the table has {filled} columns.", "Name each once."
        )
    places = {column.name: name or f"column_{int(column.name) + 1}" for name, column in columns}
    check_distinct(places.values(), "Rename one, or name all with --columns.")
    return places


def decimal_mark(frame: pl.DataFrame, delimiter: str, account: Account) -> str:
    """The mark that some cell has where no mark between thousands could stand."""

    def occurs(pattern: str) -> bool:
        return any(column.str.contains(rf"^[-+−]?({pattern})$").any() for column in frame)

    for mark in ".,":
        if occurs(rf"0?[{mark}]\d+|\d+[{mark}](\d{{1,2}}|\d{{4,}})|\d{{4,}}[{mark}]\d+"):
            return mark
    mark = "," if delimiter != "," and occurs(r"\d+,\d{3}") else "."
    if occurs(r"\d+,\d{3}" if delimiter == "," else r"\d+[.,]\d{3}"):
        account.note(
            f"In numbers such as 1{mark}234, '{mark}' is taken as the decimal mark: nothing else tells."
        )
    return mark
