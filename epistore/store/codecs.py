"""How one row becomes bytes and back. docs/performance.md has the measurements behind the choices."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from epistore.schemas.fields import Array

DEFAULT_QUALITY = 95
_LZ4_LEVEL = 9
_BLOSC_SIZES = struct.Struct("<4xI4xI")  # of a Blosc header: decoded and encoded bytes

Encoder = Callable[[Any], bytes]
Decoder = Callable[[bytes, Array], object]


def blosc_settings(dtype: np.dtype[Any]) -> dict[str, Any]:
    shuffle = "shuffle" if dtype.itemsize > 1 else "noshuffle"
    return {
        "cname": "lz4",
        "clevel": _LZ4_LEVEL,
        "shuffle": shuffle,
        "typesize": dtype.itemsize,
        "blocksize": 0,
    }


def encoder(encoding: str, dtype: np.dtype[Any], quality: int | None) -> Encoder:
    if encoding == "text":
        return lambda text: text.encode("utf-8", "surrogatepass")
    if encoding == "lz4":
        compress, shuffle = _blosc().compress, int(dtype.itemsize > 1)
        return lambda row: compress(row, b"lz4", _LZ4_LEVEL, shuffle)
    from simplejpeg import encode_jpeg

    def jpeg(frame: Array) -> bytes:
        frame = frame.reshape(*frame.shape[:2], -1)
        space, sampling = ("RGB", "444") if frame.shape[2] == 3 else ("GRAY", "Gray")
        return bytes(encode_jpeg(frame, quality or DEFAULT_QUALITY, space, sampling, fastdct=False))

    return jpeg


def decoder(encoding: str) -> Decoder:
    """A function that decodes one row straight into its place in a batch, or raises ValueError."""
    if encoding == "lz4":
        decompress, sizes = _blosc().decompress, _BLOSC_SIZES.unpack_from

        def lz4(data: bytes, row: Array) -> None:
            # Blosc trusts its header, and would read past a damaged frame or leave the row unfilled.
            if len(data) < _BLOSC_SIZES.size or sizes(data) != (row.nbytes, len(data)):
                raise ValueError("a frame's header disagrees with the shard's index")
            decompress(data, row)

        return lz4
    from simplejpeg import decode_jpeg

    def jpeg(data: bytes, row: Array) -> None:
        frame = decode_jpeg(data, "RGB" if row.shape[2:] == (3,) else "GRAY", buffer=row)
        if frame.shape[:2] != row.shape[:2]:
            raise ValueError(f"a frame has shape {frame.shape}, not {row.shape}")

    return jpeg


def decode_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


@cache
def _blosc() -> Any:
    from numcodecs import blosc

    # Blosc's own threads order a frame's blocks by chance and do not survive a fork.
    blosc.use_threads = False
    return blosc
