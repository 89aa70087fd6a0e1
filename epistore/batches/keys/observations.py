"""Gathering the observations of demonstration windows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from epistore.batches.gather import Columns, Vector, plain
from epistore.prep.scaling import Scaling
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, Ints, short_name


class Observer:
    """Vectors, joined or by name, and cameras. `slots` says which of a window's slots each has."""

    def __init__(
        self,
        vectors: Sequence[Field],
        cameras: Sequence[Field],
        slots: Mapping[str, slice],
        by_name: bool,
        scaling: Scaling,
    ) -> None:
        self._cameras, self._slots, self._by_name = cameras, slots, by_name
        spans = [slots[field.name] for field in vectors] or [slots["obs"]]
        if not by_name and any(span != spans[0] for span in spans):
            raise UsageError("observations with different horizons cannot be joined.", "Pass dict_obs=True.")
        self._joined_slots = spans[0]
        self._joined = Vector(vectors, scaling)
        ends = np.cumsum([field.width for field in vectors]).tolist()
        self._apart = [
            (field, Vector([field], scaling[end - field.width : end]))
            for field, end in zip(vectors, ends, strict=True)
        ]

    def take(self, column: Columns, rows: Ints, prefix: str = "", steps: int = 0) -> dict[str, Any]:
        """`obs` and `images`, with a prefix such as `next_`. `steps` is as in `Vector.take`."""
        key = f"{prefix}obs"
        # Other threads decode frames while this one gathers the vectors.
        begun = {f.name: column(f.name).begin_take(rows[:, self._slots[f.name]]) for f in self._cameras}
        vectors = self._vectors(column, rows, steps)
        images = {short_name(name): plain(finish()) for name, finish in begun.items()}
        if self._by_name:
            return {key: vectors | images}
        return {key: vectors, f"{prefix}images": images} if images else {key: vectors}

    def _vectors(self, column: Columns, rows: Ints, steps: int) -> Any:
        """One array, or one for each name."""
        if not self._by_name:
            return self._joined.take(column, rows[:, self._joined_slots], steps)
        vectors = {}
        for field, part in self._apart:
            own = rows[:, self._slots[field.name]]
            vectors[short_name(field.name)] = part.take(column, own, steps).reshape(own.shape + field.shape)
        return vectors
