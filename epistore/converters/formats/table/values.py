"""One column of a batch as an array, with the rows that do not fit."""

import contextlib
import json
import math
import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from epistore.converters.containers.tables import cells, columnar
from epistore.schemas.fields import Array

Kind = Literal["number", "list", "text"]

_ABSENT = ("None", "null", "NULL", "NA", "N/A", "n/a", "#N/A", "<NA>")
_WRAPPER = r"(?:np\.|numpy\.|torch\.)?(?:array|Array|tensor|u?int\d+|float\d+)\("
_NOISE = r",\s*(?:dtype|device|grad_fn|requires_grad)=[^,)]*|,\s*\{\}|np\.|numpy\."  # {} is from Gym's reset
_PRINTED = rf"^(?:\[|\(.*[,\s]|{_WRAPPER})"
_SAMPLE = 1000  # cells that decide whether a column is of numbers


@dataclass
class Values:
    """`array` has zeros in the rows that are `empty`, and in those that are `bad`, which have their cause."""

    array: Array
    empty: Array
    bad: dict[int, str] = field(default_factory=dict)


def kind_of(column: pl.Series, mark: str | None) -> Kind:
    """What most cells are, so that any other is a fault. Only a CSV file has a decimal `mark`."""
    if column.dtype.is_nested():
        return "list"
    if column.dtype != pl.String:
        return "number" if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration) else "text"
    sample = column.filter(~column.is_in(_ABSENT)).head(_SAMPLE)
    is_printed = sample.str.contains(_PRINTED) & _as_floats(_items(sample).list.first()).is_not_null()
    if 2 * is_printed.sum() > len(sample):
        return "list" if sample.str.contains(r"^\(|\[").any() else "number"
    if mark is None or sample.is_empty():
        return "text"
    try:
        is_number = cells.typed(sample, mark).dtype.is_numeric()
    except cells.Rounded:
        return "text"
    return "number" if is_number or 2 * _as_floats(sample).count() > len(sample) else "text"


def has_many_numbers(column: pl.Series) -> bool:
    """Whether text is more likely numbers with bad cells among them than words."""
    return 3 * _as_floats(column).count() > column.count()


def texts(column: pl.Series) -> Values:
    """Text, or whatever else is not a number, such as dates and bytes."""
    if column.dtype == pl.Null:
        column = column.cast(pl.String)
    return Values(columnar.to_numpy(column), column.is_null().to_numpy())


def numbers(column: pl.Series, mark: str | None, shape: tuple[int, ...] | None) -> Values:
    """`shape` is that of the rows before, if there were any."""
    if column.dtype == pl.String:
        column = column.set(column.is_in(_ABSENT).fill_null(False), None)
        is_printed = column.drop_nulls().head(_SAMPLE).str.contains(_PRINTED)
        if shape or 2 * is_printed.sum() > len(is_printed):
            return _printed(column, shape)
        return _scalars(column, mark or ".")
    if column.dtype.is_nested():
        return _lists(column, shape)
    if column.dtype == pl.Duration:
        column = column.dt.total_nanoseconds() / 1e9
    if column.dtype in (pl.Decimal, pl.Null):
        column = column.cast(pl.Float64)
    return Values(columnar.to_numpy(column.fill_null(strategy="zero")), column.is_null().to_numpy())


def _scalars(column: pl.Series, mark: str) -> Values:
    empty, bad = column.is_null().to_numpy(), {}
    parsed = column.cast(pl.Int64, strict=False)
    if parsed.null_count() > column.null_count():
        with contextlib.suppress(cells.Rounded):
            parsed = cells.typed(column, mark)
    elif not empty.all():
        return Values(parsed.fill_null(0).to_numpy(), empty)
    if not parsed.dtype.is_numeric() or parsed.null_count() > column.null_count():
        parsed = _as_floats(column)
        for row in (parsed.is_null() & column.is_not_null()).arg_true():
            bad[row] = f"expected a number, but found {column[row]!r:.60}."
    elif parsed.dtype.is_integer() and column.str.to_lowercase().is_in(list(cells.TRUTHS)).all():
        parsed = parsed.cast(pl.Boolean)
    return Values(parsed.fill_null(strategy="zero").to_numpy(), empty, bad)


def _printed(column: pl.Series, shape: tuple[int, ...] | None) -> Values:
    """Cells as Python, NumPy and torch print their lists, tuples and arrays."""
    items = _items(column)
    lengths = items.list.len().fill_null(0).to_numpy()
    empty = column.is_null().to_numpy()
    if shape is None:
        width = int(np.bincount(lengths[~empty]).argmax())
        shape = _printed_shape(column[int(((lengths == width) & ~empty).argmax())], width)
    width = math.prod(shape)
    rows = np.flatnonzero((lengths == width) & ~empty)
    bad = _other_lengths(lengths, width, empty)
    flat = _scalars(items.gather(rows).explode(), ".") if len(rows) else Values(np.zeros(0), empty)
    for place, cause in flat.bad.items():
        bad.setdefault(int(rows[place // width]), cause)
    for row in column.str.contains("...", literal=True).arg_true():
        bad[row] = "the array was printed with '...' in place of most of its values, which are lost."
    array = np.zeros((len(column), *shape), flat.array.dtype)
    array[rows] = flat.array.reshape(len(rows), *shape)
    return Values(array, empty, bad)


def _items(column: pl.Series) -> pl.Series:
    bare = column.str.replace_all(f"{_WRAPPER}|{_NOISE}", " ").str.replace_all("(True|False)_", "$1")
    return bare.str.extract_all(r"[^\s,;\[\]()]+")


def _printed_shape(cell: str, width: int) -> tuple[int, ...]:
    """The shape that a cell's brackets show, or else that of a flat list."""
    bare = re.sub(f"{_WRAPPER}|{_NOISE}|[()]", " ", cell)
    zeros = re.sub(r"[^\s,;\[\]]+", "0", bare)
    try:
        shape = np.shape(json.loads(re.sub(r"(?<=[0\]])[\s,;]+(?=[0\[])", ",", zeros.strip())))
    except (ValueError, RecursionError):
        return (width,)
    return shape if math.prod(shape) == width else (width,)


def _lists(column: pl.Series, shape: tuple[int, ...] | None) -> Values:
    empty, bad = column.is_null().to_numpy(), {}
    fits = ~empty
    if isinstance(column.dtype, pl.List):
        lengths = column.list.len().fill_null(0).to_numpy()
        width = shape[0] if shape else int(np.bincount(lengths[~empty], minlength=1).argmax())
        bad = _other_lengths(lengths, width, empty)
        fits &= lengths == width
    if fits.all():
        return Values(columnar.to_numpy(column), empty)
    sound = columnar.to_numpy(column.filter(fits))
    array = np.zeros((len(column), *(shape or sound.shape[1:])), sound.dtype)
    if len(sound):
        array[fits] = sound
    return Values(array, empty, bad)


def _other_lengths(lengths: Array, width: int, empty: Array) -> dict[int, str]:
    rows = np.flatnonzero((lengths != width) & ~empty).tolist()
    return {row: f"expected {width} values as in most rows, but found {lengths[row]}." for row in rows}


def _as_floats(column: pl.Series) -> pl.Series:
    return cells.respelled(column).cast(pl.Float64, strict=False)
