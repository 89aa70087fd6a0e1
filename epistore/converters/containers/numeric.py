"""Nested lists of numbers as an array, with nothing rounded or unmasked on the way."""

from array import array
from collections import deque
from collections.abc import Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

SEQUENCES = (list, tuple, deque)


def exact_array(value: Any, shape: tuple[int, ...], leaf: Any) -> Array | None:
    """None if a value is no block of numbers. `shape` and `leaf` are those of its first items."""
    # The numbers in rows are too many to look at. NumPy makes NaN of a masked one, which is tested below.
    if isinstance(leaf, str | bytes) or _has_masked([value], shape[:-1] or shape):
        return None
    try:
        found: Array
        if len(shape) == 2 and type(leaf) is float and _is_matrix(value):
            found = np.frombuffer(array("d", chain.from_iterable(value))).reshape(shape)
        else:
            found = np.asarray(value)
    except (ValueError, TypeError, RuntimeError, OverflowError, np.ma.MaskError):
        return None
    if found.dtype.kind == "f" and isinstance(value, SEQUENCES):
        if np.isnan(found).any() and _has_masked([value], found.shape):
            return None
        check_unrounded(value, found)
    return np.asarray(found, found.dtype.newbyteorder("=")) if found.dtype.kind in "biuf" else None


def _is_matrix(rows: Any) -> bool:
    """Such rows are read twice as fast without NumPy's search for a shape and a dtype."""
    return set(map(type, rows)) == {list} and len(set(map(len, rows))) == 1


def _has_masked(items: Sequence[Any], lengths: tuple[int, ...]) -> bool:
    """Whether an array hides a value, among the items or in the levels of lists of these `lengths`."""
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds) and any(map(np.ma.is_masked, items)):
        return True
    if not lengths or not any(issubclass(kind, SEQUENCES) for kind in kinds):
        return False
    inner = chain.from_iterable(item for item in items if isinstance(item, SEQUENCES))
    return _has_masked(list(islice(inner, len(items) * lengths[0])), lengths[1:])


def check_unrounded(value: Any, found: Array) -> None:
    """Integers of any type become float64 beside a float, and so do int64 and uint64 beside each other."""
    if found.dtype != np.float64 or not (large := np.abs(found) >= 2**53).any():
        return
    for place in np.argwhere(large & np.isfinite(found)).tolist():
        given = reduce(_item, place, value)
        is_integer = isinstance(given, int) or np.asarray(given).dtype.kind in "iu"
        if is_integer and int(given) != int(found[tuple(place)]):
            raise DataError(
                f"the integer {int(given)} would be rounded, since the numbers beside it need floats.",
                "Save it under a key that holds only integers, or leave the field out with --drop.",
                row=place[0],
            )


def _item(values: Any, place: int) -> Any:
    return values[place] if isinstance(values, SEQUENCES) else np.asarray(values)[place]
