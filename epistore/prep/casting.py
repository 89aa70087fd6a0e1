"""Widening dtypes without losing a value."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array


def widest(dtypes: Iterable[str]) -> str:
    return reduce(lambda a, b: a if a == b else np.promote_types(a, b).name, dtypes)


def widen(values: Array, dtype: str, field: str) -> Array:
    """`values` as `dtype`. Only 64-bit integers can fail: no float holds them all."""
    if values.dtype == object or values.dtype == dtype:
        return values
    result = values.astype(dtype)
    if values.dtype.kind in "iu" and values.itemsize == 8 and result.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            lost = values[result.astype(values.dtype) != values]
        if lost.size:
            raise DataError(
                f"the integer {lost[0]} would be rounded by widening to {dtype}, which other values need.",
                "Give the field one dtype throughout, or leave it out with --drop.",
                field=field,
            )
    return result
