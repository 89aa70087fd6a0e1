"""Gathering rows of fields into float32 vectors: one `take` for each field of a batch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from epistore.prep.scaling import Scaling
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.store.arrays.columns import Column
from epistore.store.reader import Store

Columns = Callable[[str], Column]
_CHECKED_ROWS = 1 << 13
_TILE_VALUES = 1 << 12


class Joiner:
    """Joins fields side by side and scales them, as float32 [B, slots, width] for rows [B, slots] of windows.

    NumPy is slow on short inner loops, so rows are joined as opaque items and scaled many at a time.
    """

    def __init__(self, fields: Sequence[Field], scaling: Scaling | None = None) -> None:
        self.names = [field.name for field in fields if field.width]
        self.width = sum(f.width for f in fields)
        # Scaling happens in float64, so that values with a large offset keep their digits.
        self._dtype = np.dtype(np.float32 if scaling is None else np.float64)
        self._row = np.dtype([("", f"V{f.width * self._dtype.itemsize}") for f in fields if f.width])
        self.numbers = (scaling.center.tolist(), scaling.gain.tolist()) if scaling else None
        rows_that_fit = max(1, _TILE_VALUES // max(1, self.width))
        self._tile_rows = 2 ** int(math.log2(rows_that_fit))  # a power of two divides the usual batch sizes
        self._tiles = [np.tile(v, self._tile_rows) for v in (scaling.center, scaling.gain)] if scaling else []

    def take(self, columns: Columns, rows: Ints) -> Array:
        if not self.names or not rows.size:
            return np.empty((*rows.shape, self.width), np.float32)
        parts = [
            columns(name).take_windows(rows).astype(self._dtype, copy=False).ravel() for name in self.names
        ]
        values: Array = parts[0]
        if len(parts) > 1:
            values = np.empty(rows.size, self._row)
            for place, part in enumerate(parts):
                values[f"f{place}"] = part.view(self._row[place])
            values = values.view(self._dtype)
        return self.scaled(values, rows)

    def scaled(self, values: Array, rows: Ints) -> Array:
        """`values`, which it overwrites, are the joined float64 rows."""
        if self._tiles:
            size = math.gcd(rows.size, self._tile_rows) * self.width
            values = values.reshape(-1, size)
            values -= self._tiles[0][:size]
            with np.errstate(invalid="ignore"):
                values *= self._tiles[1][:size]
        return values.astype(np.float32, copy=False).reshape(*rows.shape, self.width)


class WholeNumbers:
    """A field of whole numbers, in whatever dtype it is stored, as int64 [B, slots, width]."""

    def __init__(self, store: Store, field: Field) -> None:
        """Fractions in the first rows are refused at once, and later ones when they are met."""
        self._store, self._field = store, field
        self.take(np.arange(min(store.steps, _CHECKED_ROWS))[None])

    def prepared(self) -> None:
        """They are never prepared, since each is checked when it is met."""

    def take(self, rows: Ints) -> Array:
        values = self._store.column(self._field.name).take(rows).reshape(*rows.shape, self._field.width)
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64, copy=False)
        if whole is not values and (wrong := whole != values).any():
            cause = f"discrete=True needs whole numbers, but here is {values[wrong][0]:g}."
            row = int(rows[wrong.any(-1)][0])
            raise UsageError(cause, "Leave it out for continuous actions.", field=self._field.name, row=row)
        return whole


def take_plain(columns: Columns, field: Field, rows: Ints) -> Array:
    """A field's rows unscaled: floats as float32, anything else in its own dtype."""
    return plain(columns(field.name).take(rows))


def plain(values: Array) -> Array:
    """Floats as float32, and anything else as it is."""
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values


def clipped(values: Array, start: int, stop: int, first: int, last: int) -> Array:
    """A copy of the rows `start:stop`, in which those outside `first ... last` repeat the nearer end."""
    if first <= start and stop <= last + 1:
        return values[start:stop].copy()
    return values[first : last + 1].take(np.arange(start - first, stop - first), 0, mode="clip")


def filled_up(values: Array, slots: int) -> Array:
    """A copy of some rows, followed by zeros up to so many slots."""
    result = np.zeros((slots, *values.shape[1:]), values.dtype)
    result[: len(values)] = values
    return result


def padded(values: Array, slots: Ints, fill: Any) -> Array:
    """Fills some slots, counted over the batch, of a fresh [B, slots, ...]. Each is written as one item."""
    if values.size and len(slots):
        row = np.full(values[0, 0].size, fill, values.dtype)
        values.reshape(-1).view(f"V{row.nbytes}").put(slots, row.view(f"V{row.nbytes}"))
    return values
