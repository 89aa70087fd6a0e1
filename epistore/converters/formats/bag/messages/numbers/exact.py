"""The numbers of many messages as one array, in a dtype that rounds none of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

NUMBERS = (bool, int, float, np.number, np.bool_)
REMEDY = "Name the parts that every message has, as in --map /topic.path=FIELD."
_LARGEST_EXACT = 2**53  # of the whole numbers in a float64


def of_leaf(leaf: Sequence[str], values: Sequence[Any]) -> Array:
    """One leaf of several messages, as (messages, values). JSON writes NaN as null."""
    try:
        found = np.array(values)
        if found.dtype == object and all(value is None or isinstance(value, NUMBERS) for value in found.flat):
            found = found.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        found = np.array([""])
    if found.dtype.kind not in "biuf" or found.ndim > 2:
        cause = f"'{'.'.join(leaf)}' holds something other than numbers in some message."
        raise DataError(cause, REMEDY)
    if found.dtype == np.float64 and (np.abs(found) >= _LARGEST_EXACT).any():
        given = np.array(values, object)
        whole = [value for value in given.flat if isinstance(value, int | np.integer)]
        if any(abs(int(value)) > _LARGEST_EXACT for value in whole):
            if len(whole) < given.size or min(whole) < 0 or max(whole) >= 2**64:
                raise _too_large()
            found = given.astype(np.uint64)
    return found if found.ndim == 2 else found[:, None]


def joined(parts: Sequence[Array], axis: int) -> Array:
    """NumPy makes floats of whole numbers beside floats, and of uint64 beside a dtype with a sign."""
    result = np.concatenate(parts, axis)
    whole = [part for part in parts if part.dtype.kind in "iu" and part.size]
    is_large = any(max(int(part.max()), -int(part.min())) > _LARGEST_EXACT for part in whole)
    if result.dtype.kind != "f" or not is_large:
        return result
    if any(part.dtype.kind == "f" for part in parts) or any(part.min() < 0 for part in whole):
        raise _too_large()
    return np.concatenate([part.astype(np.uint64) for part in parts], axis)


def _too_large() -> DataError:
    cause = "whole numbers that are too large for a float64 stand beside fractions or negative numbers."
    return DataError(cause, "Name each part by itself, as in --map /topic.path=FIELD, or leave it out.")
