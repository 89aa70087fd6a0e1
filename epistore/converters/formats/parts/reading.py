"""The value in one file, whatever its kind. Nothing here knows how parts fit together."""

import contextlib
import io
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers import compression, json_text
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.pickles.loading import load
from epistore.converters.formats.logs import npz
from epistore.converters.formats.parts.names import role_word, stem_and_suffix
from epistore.converters.registry import HDF5, JSON, NUMPY, PICKLES
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

TABLES = (".csv", ".tsv", ".parquet")
TEXT = (".txt", ".dat")


class Contents(NamedTuple):
    """What a part holds.

    Attributes:
        value: An array, or lists and dicts of any depth.
        size: The bytes that it was made from, unpacked.
        unread: Words for what a pickle holds and is left out. They are added as the value is looked at.
        columns: The names of the columns of a table's vectors.
        links: The other files that an HDF5 file takes arrays from.
        units: Those that a table gives in a row under its header, by column.
    """

    value: Any
    size: int
    unread: set[str]
    columns: Mapping[str, Sequence[str]] = {}
    links: Collection[str] = ()
    units: Mapping[str, str] = {}


def is_readable(path: Path) -> bool:
    return stem_and_suffix(path)[1] in (*NUMPY, *PICKLES, *JSON, *TABLES, *TEXT, *HDF5)


def may_hold_data(path: Path) -> bool:
    """A text file is taken for prose, unless it is named for a role or starts with numbers."""
    stem, suffix = stem_and_suffix(path)
    if suffix not in TEXT or role_word(stem):
        return True
    with contextlib.suppress(DataError, OSError):
        return _starts_with_numbers(path)
    return False


def lists_pictures(path: Path) -> bool:
    """Whether a text file has a number and a picture on a line, as the TUM datasets' `rgb.txt` has."""
    with contextlib.suppress(DataError, OSError):
        return bool(re.search(rb"(?im)^[\d.]+[ ,\t]\S+\.(png|jpe?g)\s*$", compression.head(path)))
    return False


def read(path: Path, recipe: Recipe, shapes_only: bool = False) -> Contents:
    """With `shapes_only`, the arrays of a file that can be read piece by piece are mere zeros."""
    try:
        return _read(path, recipe, shapes_only)
    except DataError as error:
        raise error.at(file=path) from None
    except OSError as error:
        remedy = "Check the file and its permissions."
        raise DataError(f"cannot be read: {error.strerror}.", remedy, file=path) from None


def _read(path: Path, recipe: Recipe, shapes_only: bool) -> Contents:
    suffix = stem_and_suffix(path)[1]
    unread: set[str] = set()
    if suffix in HDF5:
        return _hdf5(path, shapes_only)
    if suffix in TABLES and is_headed(path):
        return _table(path, recipe)
    data = compression.read_all(path)
    if suffix in NUMPY:
        value, size = npz.contents(data, unread)
    elif suffix in PICKLES:
        value, size = load(data, unread)
    elif suffix in JSON:
        value, size = json_text.parse(data), len(data)
    else:
        value, size = _numbers(json_text.decode(data)), len(data)
    return Contents(_unwrapped(value), size, unread)


def _unwrapped(value: Any) -> Any:
    """`numpy.savez` calls a lone array `arr_0`."""
    value = plain(value)
    if isinstance(value, Mapping) and list(value) == ["arr_0"]:
        return plain(value["arr_0"])
    return value


def _table(path: Path, recipe: Recipe) -> Contents:
    from epistore.converters.formats.table.reading import TableReader

    reader = TableReader(path, recipe, Account())
    columns = reader.read_whole()
    lists = {name: values.tolist() for name, values in columns.items() if values.dtype == object}
    names = {vector.path: vector.columns for vector in reader.fields.values() if vector.is_gathered}
    size = sum(values.nbytes for values in columns.values())
    return Contents(columns | lists, size, set(), names, units=reader.units)


def data_lines(text: str) -> list[str]:
    """Those that are neither blank nor comments."""
    return [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]


def _delimiter(line: str) -> str | None:
    return next((mark for mark in ";," if mark in line), None)


def is_headed(path: Path) -> bool:
    """Whether a table names its columns. EuRoC's header, `#timestamp [ns],…`, only looks like a comment."""
    is_euroc = re.match(rb"#time[^\n]*,", compression.head(path))
    return bool(is_euroc) or not _starts_with_numbers(path)


def _starts_with_numbers(path: Path) -> bool:
    """pandas heads columns that have no names with 0, 1, 2 …, which is no row of numbers."""
    lines = data_lines(json_text.start_of(path))
    if not lines:
        return False
    cells = lines[0].split(_delimiter(lines[0]))
    if len(cells) > 1 and cells == [str(number) for number in range(len(cells))]:
        return False
    try:
        np.array(cells[:16], float)
    except ValueError:
        return False
    return True


def _numbers(text: str) -> Any:
    """Rows of numbers, as `numpy.savetxt` writes them."""
    if not (lines := data_lines(text)):
        raise DataError("the file has no rows.", "Copy or record it again.")
    rows = "\n".join(lines)
    dtype = np.int64 if re.fullmatch(r"[-+\d\s,;]*", rows) else np.float64
    try:
        values = np.loadtxt(io.StringIO(rows), dtype, delimiter=_delimiter(lines[0]), ndmin=2)
    except (ValueError, OverflowError) as error:
        problem = str(error).partition(";")[0].rstrip(".")
        raise DataError(f"it is not rows of numbers: {problem}.", "Mend that row.") from None
    return values[:, 0] if values.shape[1] == 1 else values


def _hdf5(path: Path, shapes_only: bool) -> Contents:
    from epistore.converters.containers.arrays import hdf5

    arrays: dict[str, Any] = {}
    with contextlib.closing(hdf5.LazyFile(path)) as file, hdf5.translated_errors():
        nodes = file.walk()
        for node in nodes:
            if node.dtype is None or node.shape is None:
                continue
            if shapes_only:
                arrays[node.path] = np.broadcast_to(0, node.shape)
            else:
                values = file.read(node.path, None, node.picture is not None)
                arrays[node.path] = values.tolist() if values.dtype == object else values
        links = file.others(other for node in nodes for other in node.files)
        return Contents(file.attributes() | arrays, path.stat().st_size, set(), links=links)
