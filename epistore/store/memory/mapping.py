"""Many chunk files as one memory-mapped array.

Mapping the chunks side by side into one reserved address range lets a single `take` gather a batch,
however many chunks it touches. The maps hold no file descriptors, and all processes share their pages.
"""

import itertools
import math
import mmap
import os
from collections.abc import Callable

import numpy as np

from epistore.schemas.errors import StoreError
from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.spec import ArraySpec
from epistore.store.files import Files
from epistore.store.memory import buffers, pages, readahead, threads

MAX_MAPS = 1024  # per array
_LARGE_BYTES = 2 << 20
_UNMAPPED = -(1 << 62)


def _place(files: Files, name: str, size: int, address: int) -> None:
    handle = files.open(name, size)
    try:
        pages.place(handle.fd, size, address)
    except OSError as error:
        remedy = "Copy the store to a file system that supports mmap."
        raise StoreError(
            f"cannot map {name} into memory: {error.strerror}.", remedy, file=files.root
        ) from None


def _taken(array: Array, rows: Ints) -> Array:
    """Megabytes, as of frames, are copied by several threads into memory that is used again."""
    if (size := array.strides[0]) >= mmap.PAGESIZE and rows.size > 1 and readahead.is_due():
        readahead.of_map(array, rows.ravel() * size, size)
    if rows.size * size < _LARGE_BYTES:
        return array.take(rows, 0, mode="clip")
    flat, result = rows.ravel(), buffers.empty((rows.size, *array.shape[1:]), array.dtype)
    parts = threads.parts(len(flat), threads.decoders())
    threads.begin(lambda part: array.take(flat[part], 0, result[part], "clip"), parts)()
    return result.reshape(rows.shape + array.shape[1:])


def copy_windows(
    array: Array, places: Ints, broken: Array, rows: Ints, take: Callable[[Ints], Array]
) -> Array:
    """The windows of `array` that start at `places`, each copied as one item; `broken` ones by `take`."""
    if len(others := broken.nonzero()[0]) == len(rows):
        return take(rows)
    if len(others):
        places = np.where(broken, places[broken.argmin()], places)
    slots, size = rows.shape[1], array.nbytes // len(array)
    # The CPU waits for each copy in turn, but fetches these first values all at once.
    array.ravel().take(places * (size // array.itemsize))
    windows = np.ndarray((len(array) - slots + 1,), f"V{slots * size}", array, strides=(size,))
    result: Array = windows[places].view(array.dtype).reshape(rows.shape + array.shape[1:])
    if len(others):
        result[others] = take(rows[others])
    return result


class MappedFiles:
    """Files of any size as one array of bytes, each mapped when it is first needed."""

    SPARE = 1 << 17  # bytes before the first file, which may be written through their address

    @staticmethod
    def suits(sizes: list[int]) -> bool:
        """A page fault reads around its page, which is wasted unless all the files will stay in memory."""
        return len(sizes) <= MAX_MAPS and sum(sizes) <= os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4

    def __init__(self, files: Files, names_and_sizes: list[tuple[str, int]]) -> None:
        self._files, self._names = files, [name for name, _ in names_and_sizes]
        self.sizes = np.array([size for _, size in names_and_sizes])
        spans = -(-self.sizes // mmap.PAGESIZE) * mmap.PAGESIZE
        self.starts = spans.cumsum() - spans + self.SPARE
        self.bytes = np.frombuffer(pages.reserve(int(spans.sum()) + self.SPARE), np.uint8)
        pages.make_writable(self.bytes.ctypes.data, self.SPARE)
        self._mapped = np.zeros(len(spans), bool)

    def need(self, numbers: Ints) -> None:
        for number in set(numbers[~self._mapped.take(numbers)].tolist()):
            address = self.bytes.ctypes.data + int(self.starts[number])
            _place(self._files, self._names[number], int(self.sizes[number]), address)
            self._mapped[number] = True


class _Region:
    """An address range with a slot for each of some chunks. Freeing it unmaps them all."""

    def __init__(self, spec: ArraySpec) -> None:
        step = mmap.PAGESIZE // math.gcd(mmap.PAGESIZE, spec.row_bytes)  # slots start on a page and on a row
        self.slot_rows = -(-spec.chunk_rows // step) * step
        self.slots = min(spec.chunks, MAX_MAPS)
        size = self.slots * self.slot_rows * spec.row_bytes
        self.rows = np.frombuffer(pages.reserve(size), spec.numpy_dtype).reshape(-1, *spec.shape)
        self.shifts = np.full(spec.chunks, _UNMAPPED)  # from a row of the array to a row of the region
        self.next_slot = itertools.count()


class MappedChunks:
    """Gathers rows of an uncompressed array, mapping each chunk when it is first needed."""

    def __init__(self, files: Files, spec: ArraySpec) -> None:
        self._files, self._spec = files, spec
        self._region = _Region(spec)
        self._whole: Array | None = None

    def take(self, rows: Ints) -> Array:
        """`rows`, of any shape, must lie within the array."""
        if self._whole is not None:
            return _taken(self._whole, rows)
        region, chunks = self._region, rows // self._spec.chunk_rows
        places = rows + region.shifts.take(chunks)
        if places.size and places.min() < 0:
            if not self._map(region, np.unique(chunks[places < 0])):
                self._region = _Region(self._spec)
                halves = np.array_split(rows.ravel(), 2)
                joined = np.concatenate([self.take(half) for half in halves])
                return np.asarray(joined.reshape(rows.shape + self._spec.shape))
            places = rows + region.shifts.take(chunks)
        return _taken(region.rows, places)

    def take_windows(self, rows: Ints) -> Array:
        """`take` for rows [B, slots] that rise by 0 or 1. An unbroken window is copied as one item."""
        spec, region, slots = self._spec, self._region, rows.shape[1]
        places, lasts = rows[:, 0], rows[:, -1]
        broken = lasts - places != slots - 1
        array = self._whole  # it need not be the present region's, if two threads mapped the chunk at once
        if array is None:
            array, chunks = region.rows, places // spec.chunk_rows
            places = places + region.shifts.take(chunks)
            broken |= (lasts // spec.chunk_rows != chunks) | (places < 0)
        return copy_windows(array, places, broken, rows, self.take)

    def _map(self, region: _Region, chunks: Ints) -> bool:
        """False if the region is full."""
        spec = self._spec
        size = spec.chunk_rows * spec.row_bytes
        for chunk in chunks.tolist():
            if (slot := next(region.next_slot)) >= region.slots:
                return False
            address = region.rows.ctypes.data + slot * region.slot_rows * spec.row_bytes
            _place(self._files, spec.file(chunk), size, address)
            region.shifts[chunk] = slot * region.slot_rows - chunk * spec.chunk_rows
        if spec.chunks == 1:
            self._whole = region.rows
        return True
