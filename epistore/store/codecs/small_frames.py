"""Decoding a batch of small lossless frames in a few native calls, straight from their mapped shards.

A call for each frame gives up and retakes the GIL so often that a second thread gains nothing. But a Blosc
frame is only a header, a table of offsets, and the blocks that they point at. So a header and a table
in the spare memory before the shards make any frames of one block each into the blocks of a single frame.
Without this, a DataLoader over two 84x84 cameras takes about 30% more CPU time for each batch.
"""

import ctypes
import struct
from collections import deque
from collections.abc import Callable

import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.store.codecs import blosc
from epistore.store.memory import buffers, threads
from epistore.store.memory.mapping import MappedFiles

_HEADER = struct.Struct("<4I")  # a kind, and the decoded, block and encoded bytes
_PACKED, _COPIED = 0x01_20_01_02, 0x01_22_01_02  # kinds: the item size, flags that name LZ4, and two versions
_BLOCK = _HEADER.size + 4  # where a frame's only block starts, with its length
_TABLE_BYTES = 1 << 12
_CALL_FRAMES = (_TABLE_BYTES - _HEADER.size) // 4
_PART_BYTES = 1 << 19
_PARTS_A_THREAD = 3  # so that a thread that starts late, or has slower frames, takes fewer

SIZES = range(1 << 10, (1 << 18) + 1)  # Blosc cuts a larger frame into several blocks


def as_one_block(frame: Array) -> bytes:
    """A Blosc frame of uncompressed bytes, which can be decoded in one call with compressed frames.

    Blosc copies any block that is as long as what it holds. Its own form for such a frame has no block.
    """
    size = frame.nbytes
    start = _HEADER.pack(_PACKED, size, size, _BLOCK + 4 + size) + struct.pack("<2I", _BLOCK, size)
    return start + frame.ravel().data


class SmallFrames:
    """`rows` frames of `size` bytes each. `locate` gives the starts and lengths of some in the maps."""

    @staticmethod
    def suits(maps: MappedFiles, size: int) -> bool:
        """Blosc's offsets reach 2 GiB."""
        return size in SIZES and len(maps.bytes) < (1 << 31) - (1 << 20)

    def __init__(
        self, maps: MappedFiles, rows: int, size: int, locate: Callable[[Ints], tuple[Ints, Ints]]
    ) -> None:
        self._source, self._address = maps.bytes, maps.bytes.ctypes.data
        self._size, self._locate = size, locate
        self._tables = deque(range(0, maps.SPARE, _TABLE_BYTES))
        # Once a frame's header is checked: where its block starts, or minus where its copied bytes do.
        self._places = np.zeros(rows, np.int64)

    def begin_take(self, rows: Ints) -> Callable[[], Array | None] | None:
        """A function that gives uint8 [rows, size]. None stands for a frame that is damaged or unusual."""
        places = self._places.take(rows)
        if not places.all():
            if not self._check(rows[places == 0]):
                return None
            places = self._places.take(rows)
        result = buffers.empty((len(rows), self._size), np.dtype(np.uint8))
        parts = threads.parts(
            len(rows), min(_PARTS_A_THREAD * threads.decoders(), result.nbytes // _PART_BYTES)
        )
        finish = threads.begin(lambda part: self._decode(places[part], result[part]), parts)

        def taken() -> Array | None:
            try:
                finish()
            except (RuntimeError, IndexError):  # a damaged block, or more threads than tables
                return None
            return result

        return taken

    def _decode(self, places: Ints, result: Array) -> None:
        size, packed = self._size, places > 0
        if packed.all():
            self._inflate(places, result)
            return
        if packed.any():
            scratch = buffers.empty((int(packed.sum()), size), result.dtype)
            self._inflate(places[packed], scratch)
            result[packed] = scratch
        for row in np.flatnonzero(~packed).tolist():
            start = -int(places[row])
            result[row] = self._source[start : start + size]

    def _inflate(self, places: Ints, result: Array) -> None:
        at = self._tables.pop()
        try:
            frame = self._source[at:]
            for n in range(0, len(places), _CALL_FRAMES):
                table, rows = places[n : n + _CALL_FRAMES] - at, result[n : n + _CALL_FRAMES]
                start = (
                    _HEADER.pack(_PACKED, rows.nbytes, self._size, len(frame)) + table.astype("<i4").tobytes()
                )
                ctypes.memmove(self._address + at, start, len(start))
                blosc.library().decompress(frame, rows)
        finally:
            self._tables.append(at)

    def _check(self, rows: Ints) -> bool:
        (starts, lengths), size = self._locate(rows), self._size
        if lengths.min() < _BLOCK + 4:
            return False
        headers = self._source.take(starts[:, None] + np.arange(_BLOCK + 4))
        kind, decoded, block, encoded, first, inner = headers.view("<u4").T
        copied = (kind == _COPIED) & (lengths == _HEADER.size + size)
        packed = (kind == _PACKED) & (block == size) & (first == _BLOCK) & (inner == lengths - _BLOCK - 4)
        if not ((copied | packed) & (decoded == size) & (encoded == lengths)).all():
            return False
        self._places[rows] = np.where(copied, -starts - _HEADER.size, starts + _BLOCK)
        return True
