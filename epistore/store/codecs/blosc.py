"""Decoding Blosc frames one by one."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from epistore.schemas.fields import Array

# Flags, item size; decoded, block and encoded bytes; the first block's offset, and its length if it is alone.
_BLOSC_START = struct.Struct("<2x2B5I")
_COPIED, _LZ4 = 0x02, 1
_LARGE_BYTES = 1 << 17


@cache
def library() -> Any:
    from numcodecs import blosc

    # Blosc's own threads order a frame's blocks by chance and do not survive a fork.
    blosc.use_threads = False
    return blosc


def decoder(batch: Array) -> Callable[[bytes | memoryview, int], None]:
    import cramjam

    header, inflate = _BLOSC_START.unpack_from, cramjam.lz4.decompress_block_into
    size, target = batch[:1].nbytes, batch.ravel().view("uint8").data

    def decode(data: bytes | memoryview, place: int) -> None:
        row, length = target[place * size : (place + 1) * size], len(data)
        if length < _BLOSC_START.size:
            data = bytes(data).ljust(_BLOSC_START.size)
        flags, item, decoded, block, encoded, first, inner = header(data)
        # Blosc trusts its header, and would read past a damaged frame or leave the row unfilled.
        if decoded != size or encoded != length:
            raise ValueError("a frame's header disagrees with the shard's index")
        # A call into Blosc costs half as much as decoding a small frame, so its two plainest forms skip it.
        is_one_block = flags >> 5 == _LZ4 and item == 1 and block == size and first == 20
        if flags & _COPIED:
            _copy(data[16:length], row)
        elif is_one_block and inner == length - 24 == size:
            _copy(data[24:], row)
        elif is_one_block and inner == length - 24 < size:  # of LZ4, whose bytes were not shuffled
            try:
                if inflate(data[24:], row, size) != size:
                    raise ValueError("a frame is short")
            except cramjam.DecompressionError as error:
                raise ValueError(error) from None
        else:
            library().decompress(data, row)

    return decode


def _copy(data: bytes | memoryview, row: memoryview) -> None:
    """NumPy takes longer to start, but lets other threads run."""
    if len(row) < _LARGE_BYTES or len(data) != len(row):
        row[:] = data  # which refuses another length
    else:
        np.frombuffer(row, np.uint8)[:] = np.frombuffer(data, np.uint8)
