"""A dataset's vector, which is prepared once when it is in steady use, and from then on only copied."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import xxhash

from epistore.batches.vectors.gather import Joiner
from epistore.prep.scaling import Scaling
from epistore.schemas.fields import Array, Field, Ints, next_name
from epistore.schemas.version import __version__
from epistore.store.arrays.columns import Column, windows_of
from epistore.store.arrays.prepared import PreparedFile, stamps
from epistore.store.paths import EPISODE_ENDS, under
from epistore.store.reader import Store

Reader = Callable[[Store, str], Column]  # gives a field's own rows, or those that follow them
PRIVATE_BYTES = 64 << 20  # a larger vector is prepared in a file that all processes share
_PART_BYTES = 4 << 20  # prepared at a time
_ITEM_ROWS = 1 << 9  # so many rows are prepared in the time that gathering one item alone takes


class Vector:
    """Fields of a store, joined side by side and scaled, as float32."""

    def __init__(
        self,
        store: Store,
        fields: Sequence[Field],
        scaling: Scaling | None = None,
        reader: Reader = Store.column,
    ) -> None:
        self._store, self._reader = store, reader
        self.joiner = Joiner(fields, scaling)
        self._shape = (store.steps, self.joiner.width)
        self._prepared: Array | None = None
        self._gathered = self._next_try = 0  # in rows

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_prepared": None, "_gathered": 0, "_next_try": 0}

    def take(self, rows: Ints) -> Array:
        """A fresh [B, slots, width], for the rows [B, slots] of windows."""
        prepared = self.prepared(rows.size)
        if prepared is None:
            return self.joiner.take(partial(self._reader, self._store), rows)
        return windows_of(prepared, rows)

    def prepared(self, wanted: int = _ITEM_ROWS) -> Array | None:
        """All rows [steps, width], to copy from, once callers have `wanted` enough to make that pay."""
        if self._prepared is None:
            self._gathered += wanted
            if self._gathered > self._next_try:
                self._prepared = self._try_preparing()
        return self._prepared

    def _try_preparing(self) -> Array | None:
        steps, width = self._shape
        is_private = steps * width * 4 <= PRIVATE_BYTES
        steady = steps // 4 if is_private else steps // 16  # a shared one serves other processes too
        is_steady = self._gathered > steady
        self._next_try = 2 * self._gathered if is_steady else steady
        if is_private:
            return self._in_memory() if is_steady else None
        if not self._store.files.can_map:  # the store is remote, or every value must be verified
            return None
        try:
            file = PreparedFile(self._digest(), self._shape)
        except RuntimeError:  # a user with no home folder, as in some containers, has no cache
            return None
        if not is_steady:
            return file.find()
        # A copy opens the files anew, so that it reads the very ones that the digest has seen.
        return file.find_or_write(self._parts(copy.copy(self._store)))

    def _in_memory(self) -> Array:
        values, start = np.empty(self._shape, np.float32), 0
        for part in self._parts(self._store):
            values[start : start + len(part)] = part
            start += len(part)
        return values

    def _parts(self, store: Store) -> Iterator[Array]:
        steps, width = self._shape
        count = max(1, _PART_BYTES // max(1, width * 4))
        for start in range(0, steps, count):
            rows = np.arange(start, min(start + count, steps))
            yield self.joiner.take(partial(self._reader, store), rows[None])[0]

    def _digest(self) -> str:
        """Covers all that the values depend on. The stamps show a store that was edited in place."""
        manifest, folders = self._store.manifest, [EPISODE_ENDS]
        for name in self.joiner.names:
            base = manifest.next_fields.get(name, name)
            folders += [under("data", base), under("data", next_name(base))]
            folders += [under("final", base), under("next", base)]
        files = stamps(self._store.files.root, folders)
        recipe = self._reader.__name__, self.joiner.names, self.joiner.numbers
        return xxhash.xxh3_128_hexdigest(ascii((__version__, manifest.store_id, files, recipe)).encode())
