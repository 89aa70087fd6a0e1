"""Gathering the observations of demonstration windows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from epistore.batches.vectors.gather import plain
from epistore.batches.vectors.vector import Reader, Vector
from epistore.prep.scaling import Scaling
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, Ints, short_name
from epistore.store.reader import Store


class Observer:
    """Vectors, joined or by name, and cameras. `slots` says which of a window's slots each has."""

    def __init__(
        self,
        store: Store,
        reader: Reader,
        vectors: Sequence[Field],
        cameras: Sequence[Field],
        slots: Mapping[str, slice],
        by_name: bool,
        scaling: Scaling,
    ) -> None:
        self._store, self._reader = store, reader
        self._cameras, self._slots, self._by_name = cameras, slots, by_name
        spans = [slots[field.name] for field in vectors] or [slots["obs"]]
        if not by_name and any(span != spans[0] for span in spans):
            raise UsageError("observations with different horizons cannot be joined.", "Pass dict_obs=True.")
        self.joined_slots = spans[0]
        self.joined = Vector(store, vectors, scaling, reader)
        ends = np.cumsum([field.width for field in vectors]).tolist()
        self._apart = [
            (field, Vector(store, [field], scaling[end - field.width : end], reader))
            for field, end in zip(vectors, ends, strict=True)
        ]

    def take(self, rows: Ints, prefix: str = "") -> dict[str, Any]:
        """`obs` and `images`, with a prefix such as `next_`."""
        key = f"{prefix}obs"
        if not self._cameras:
            return {key: self._vectors(rows)}
        column = partial(self._reader, self._store)
        # Other threads decode frames while this one gathers the vectors.
        begun = {f.name: column(f.name).begin_take(rows[:, self._slots[f.name]]) for f in self._cameras}
        vectors = self._vectors(rows)
        images = {short_name(name): plain(finish()) for name, finish in begun.items()}
        if self._by_name:
            return {key: vectors | images}
        return {key: vectors, f"{prefix}images": images}

    def _vectors(self, rows: Ints) -> Any:
        """One array, or one for each name."""
        if not self._by_name:
            return self.joined.take(rows[:, self.joined_slots])
        vectors = {}
        for field, part in self._apart:
            own = rows[:, self._slots[field.name]]
            vectors[short_name(field.name)] = part.take(own).reshape(own.shape + field.shape)
        return vectors
