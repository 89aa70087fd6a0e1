"""Gathering rows of fields into float32 vectors: one `take` for each field of a batch."""

from collections.abc import Callable, Sequence

import numpy as np

from epistore.prep.normalizer import Scaling
from epistore.schemas.fields import Array, Field, Ints
from epistore.store.columns import Column

Columns = Callable[[str], Column]


class Vector:
    """Fields joined side by side and scaled, as float32 [B, slots, width] for rows [B, slots]."""

    def __init__(self, fields: Sequence[Field], scaling: Scaling | None = None) -> None:
        self._fields, self._scaling = [(field.name, field.width) for field in fields], scaling
        self.width = sum(field.width for field in fields)
        self._tiled: dict[int, tuple[Array, Array]] = {}

    def take(self, columns: Columns, rows: Ints) -> Array:
        count, slots = rows.shape
        parts = [columns(name).take(rows).reshape(count, slots, width) for name, width in self._fields]
        if not parts:
            return np.empty((count, slots, 0), np.float32)
        # Scaling happens in float64, so that values with a large offset keep their digits.
        dtype = np.float32 if self._scaling is None else np.float64
        values = (
            parts[0].astype(dtype, copy=False) if len(parts) == 1 else np.concatenate(parts, 2, dtype=dtype)
        )
        if self._scaling is None:
            return values
        # NumPy is slow on short inner loops, so a whole window is scaled as one row.
        if slots not in self._tiled:
            self._tiled[slots] = np.tile(self._scaling.center, slots), np.tile(self._scaling.gain, slots)
        center, gain = self._tiled[slots]
        flat: Array = values.reshape(count, slots * self.width)
        flat -= center
        with np.errstate(invalid="ignore"):
            flat *= gain
        return values.astype(np.float32)


def take_plain(columns: Columns, field: Field, rows: Ints) -> Array:
    """A field's rows unscaled: floats as float32, anything else in its own dtype."""
    values = columns(field.name).take(rows)
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
