"""Reading rows of one array: the interface, and uncompressed arrays."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.spec import ArraySpec
from epistore.store.files import Files
from epistore.store.memory.frames import FrameCache
from epistore.store.memory.mapping import MappedChunks, copy_windows

_FEW_ROWS = 1 << 12  # so many are taken one by one in less time than finding the whole windows needs


class Column(ABC):
    """Rows come back in fresh arrays. Callers keep row numbers within the array."""

    decodes_runs = False  # whether a row is decoded from its neighbours, which makes them worth keeping
    cache: FrameCache | None = None  # where such a column keeps them, once a dataset has given it one

    @abstractmethod
    def take(self, rows: Ints) -> Array:
        """Rows at random: [*rows.shape, *row shape]."""

    def begin_take(self, rows: Ints) -> Callable[[], Array]:
        """A function that finishes `take`. Until it is called, other threads may work on the rows."""
        return partial(self.take, rows)

    def slice(self, start: int, stop: int) -> Array:
        """Rows in order."""
        return self.take(np.arange(start, stop))

    def take_windows(self, rows: Ints) -> Array:
        """`take` for rows [B, slots] that rise by 0 or 1 from slot to slot."""
        return self.take(rows)


class ArrayColumn(Column):
    """Rows in memory, which must be contiguous."""

    def __init__(self, values: Array) -> None:
        self._values = values

    def take(self, rows: Ints) -> Array:
        return self._values.take(rows, 0)

    def take_windows(self, rows: Ints) -> Array:
        return windows_of(self._values, rows)


def windows_of(values: Array, rows: Ints) -> Array:
    """`take_windows` of a contiguous array."""
    if rows.size <= _FEW_ROWS or rows.shape[1] < 8 or not values.size:
        return values.take(rows, 0)
    broken = rows[:, -1] - rows[:, 0] != rows.shape[1] - 1
    return copy_windows(values, rows[:, 0], broken, rows, partial(values.take, axis=0))


class RawColumn(Column):
    def __init__(self, files: Files, spec: ArraySpec) -> None:
        self._files, self._spec = files, spec
        self._maps: MappedChunks | None = None

    def take(self, rows: Ints) -> Array:
        if self._maps is None:
            if not self._spec.chunks:
                return np.empty(rows.shape + self._spec.shape, self._spec.numpy_dtype)
            self._maps = MappedChunks(self._files, self._spec)
        return self._maps.take(rows)

    def take_windows(self, rows: Ints) -> Array:
        if self._maps is None or rows.shape[1] < 8:
            return self.take(rows)
        return self._maps.take_windows(rows)

    def slice(self, start: int, stop: int) -> Array:
        # Not through the maps: a pass over the whole array would keep all of it resident.
        spec, result = self._spec, self._spec.empty(stop - start)
        target = result.reshape(-1).view(np.uint8).data
        while len(target):
            chunk, row = divmod(start, spec.chunk_rows)
            rows = min(stop - start, spec.chunk_rows - row)
            size = rows * spec.row_bytes
            handle = self._files.cached(spec.file(chunk), spec.chunk_rows * spec.row_bytes)
            if os.preadv(handle.fd, [target[:size]], row * spec.row_bytes) != size:
                raise self._files.damaged(spec.file(chunk), "is cut short")
            start, target = start + rows, target[size:]
        return result


class FetchedColumn(Column):
    """Uncompressed rows that cannot be mapped. Neighbours are read as one span."""

    def __init__(self, files: Files, spec: ArraySpec) -> None:
        self._files, self._spec = files, spec

    def take(self, rows: Ints) -> Array:
        wanted, places = np.unique(rows, return_inverse=True)
        return self._read(wanted, again=True).take(places.reshape(rows.shape), 0)

    def slice(self, start: int, stop: int) -> Array:
        return self._read(np.arange(start, stop), again=False)

    def _read(self, rows: Ints, again: bool) -> Array:
        spec, size = self._spec, self._spec.row_bytes
        chunks, places = np.divmod(rows, spec.chunk_rows)
        firsts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (places == 0))
        runs = np.column_stack([chunks[firsts], places[firsts], np.diff(firsts, append=len(rows))]).tolist()
        spans = [
            (spec.file(chunk), spec.chunk_rows * size, place * size, count * size)
            for chunk, place, count in runs
        ]
        data = bytearray().join(self._files.spans(spans, again))
        return np.frombuffer(data, spec.numpy_dtype).reshape(-1, *spec.shape)
