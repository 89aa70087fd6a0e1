"""Gathering rows of fields into float32 vectors: one `take` for each field of a batch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from epistore.prep.scaling import Scaling
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.store.arrays.columns import ArrayColumn, Column

Columns = Callable[[str], Column]
READY_BYTES, _READY_ROWS = 64 << 20, 1 << 13
_TILE_VALUES = 1 << 12


class Vector:
    """Fields joined side by side and scaled, as float32 [B, slots, width] for the rows [B, slots] of windows.

    NumPy is slow on short inner loops, so rows are joined as opaque items and scaled many at a time.
    """

    def __init__(self, fields: Sequence[Field], scaling: Scaling | None = None) -> None:
        self._names = [field.name for field in fields if field.width]
        self.width = sum(f.width for f in fields)
        # Scaling happens in float64, so that values with a large offset keep their digits.
        self._dtype = np.dtype(np.float32 if scaling is None else np.float64)
        self._row = np.dtype([("", f"V{f.width * self._dtype.itemsize}") for f in fields if f.width])
        self._ready: Column | None = None
        self._gathered = 0
        rows_that_fit = max(1, _TILE_VALUES // max(1, self.width))
        self._tile_rows = 2 ** int(math.log2(rows_that_fit))  # a power of two divides the usual batch sizes
        self._tiles = [np.tile(v, self._tile_rows) for v in (scaling.center, scaling.gain)] if scaling else []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_ready": None, "_gathered": 0}

    def take(self, columns: Columns, rows: Ints, steps: int = 0) -> Array:
        """Given the store's `steps`, a small vector in steady use is prepared once, and then copied."""
        if not self._names or not rows.size:
            return np.empty((*rows.shape, self.width), np.float32)
        if 0 < steps * self.width * 4 <= READY_BYTES:
            self._gathered += rows.size
            if self._ready is None and self._gathered > steps // 4:
                self._ready = self._all_rows(columns, steps)
            if self._ready is not None:
                return self._ready.take_windows(rows)
        parts = [
            columns(name).take_windows(rows).astype(self._dtype, copy=False).ravel() for name in self._names
        ]
        values: Array = parts[0]
        if len(parts) > 1:
            values = np.empty(rows.size, self._row)
            for place, part in enumerate(parts):
                values[f"f{place}"] = part.view(self._row[place])
            values = values.view(self._dtype)
        return self.scaled(values, rows)

    def _all_rows(self, columns: Columns, steps: int) -> Column:
        ready = np.empty((steps, self.width), np.float32)
        for start in range(0, steps, _READY_ROWS):
            some = np.arange(start, min(start + _READY_ROWS, steps))[None]
            ready[start : start + _READY_ROWS] = self.take(columns, some)[0]
        return ArrayColumn(ready)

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

    def __init__(self, field: Field, columns: Columns, steps: int) -> None:
        """Fractions in the first rows are refused at once, and later ones when they are met."""
        self._field = field
        self.take(columns, np.arange(min(steps, _READY_ROWS))[None])

    def take(self, columns: Columns, rows: Ints, steps: int = 0) -> Array:
        values = columns(self._field.name).take(rows).reshape(*rows.shape, self._field.width)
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


def padded(values: Array, slots: Ints, fill: Any) -> Array:
    """Fills some slots, counted over the batch, of a fresh [B, slots, ...]. Each is written as one item."""
    if values.size and len(slots):
        row = np.full(values[0, 0].size, fill, values.dtype)
        values.reshape(-1).view(f"V{row.nbytes}").put(slots, row.view(f"V{row.nbytes}"))
    return values
