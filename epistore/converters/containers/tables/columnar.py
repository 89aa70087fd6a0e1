"""polars columns as arrays."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from epistore.converters.containers.values import too_deep
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.limits import MAX_NESTING

_MEND = "Mend the row, or leave the column out with --drop."


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "filename", None):
            raise
        cause = f"the table is cut off or damaged: {str(error).partition(chr(10))[0][:200]}."
        raise DataError(cause, "Copy or save it again.") from None


def scan(path: Path) -> pl.LazyFrame:
    """A parquet file whose path is neither a pattern nor a source of columns."""
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def leaves(column: pl.Series, depth: int = 0) -> Iterator[pl.Series]:
    """A column, or each member of a struct, named by its path."""
    if depth > MAX_NESTING:
        raise too_deep()
    if not isinstance(column.dtype, pl.Struct):
        yield column
        return
    for member in column.struct.unnest():
        yield from leaves(member.alias(f"{column.name}/{member.name}"), depth + 1)


def to_numpy(column: pl.Series, remedy: str = _MEND) -> Array:
    """[rows, ...] of numbers, bytes, or text for strings, labels and dates. A null number is an error."""
    shape, values, per_row = [len(column)], column, 1
    while isinstance(values.dtype, pl.List | pl.Array):
        _check_no_nulls(values, per_row, column.name, remedy)
        if isinstance(values.dtype, pl.List):
            lengths = values.list.len().to_numpy()
            width = int(lengths[0]) if len(lengths) else 0
            if (lengths != width).any():
                width = int(np.bincount(lengths).argmax())
                place = int((lengths != width).argmax())
                cause = f"expected {width} values as in most rows, but found {lengths[place]}."
                raise DataError(cause, remedy, field=column.name, row=place // per_row)
        else:
            width = values.dtype.size
        shape.append(width)
        per_row *= width
        values = values.explode() if per_row and len(values) else pl.Series([], dtype=values.dtype.inner)
    if values.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Datetime, pl.Time):
        return np.asarray(values.cast(pl.String).fill_null("").to_numpy(), object).reshape(shape)
    _check_no_nulls(values, per_row, column.name, remedy)
    if values.dtype == pl.Binary and len(shape) == 1:
        return np.fromiter(values, object, len(values))
    is_number = values.dtype.is_float() or values.dtype.is_integer() or values.dtype == pl.Boolean
    if not is_number or values.dtype == pl.Int128:
        cause = f"its values of type {values.dtype} are neither plain numbers nor text."
        raise DataError(cause, "Leave the column out with --drop.", field=column.name)
    return values.to_numpy().reshape(shape)


def _check_no_nulls(values: pl.Series, per_row: int, name: str, remedy: str) -> None:
    if values.has_nulls():
        row = int(values.is_null().arg_max() or 0) // per_row
        raise DataError("a value is null or empty.", remedy, field=name, row=row)
