"""How one row becomes bytes and back. docs/performance.md has the measurements behind the choices."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from epistore.schemas.fields import Array

DEFAULT_QUALITY = 95
_LZ4_LEVEL, _ZSTD_LEVEL = 6, 3
_WORTH_IT = 7 / 8
# Flags, item size; decoded, block and encoded bytes; the first block's offset, and its length if it is alone.
_BLOSC_START = struct.Struct("<2x2B5I")
_COPIED, _LZ4 = 0x02, 1

Encoder = Callable[[Any], bytes]
Bytes = bytes | memoryview
Decoder = Callable[[Bytes, memoryview], object]


class Jpeg(NamedTuple):
    """`subsampled` halves the resolution of colour, as video has done already."""

    quality: int
    subsampled: bool


def blosc_settings(encoding: str, dtype: np.dtype[Any]) -> dict[str, Any]:
    shuffle = "shuffle" if dtype.itemsize > 1 else "noshuffle"
    return {
        "cname": encoding,
        "clevel": _LZ4_LEVEL if encoding == "lz4" else _ZSTD_LEVEL,
        "shuffle": shuffle,
        "typesize": dtype.itemsize,
        "blocksize": 0,
    }


def encoder(encoding: str, dtype: np.dtype[Any], jpeg: Jpeg | None) -> Encoder:
    if encoding == "text":
        return lambda text: text.encode("utf-8", "surrogatepass")
    if encoding == "zstd":
        return lambda page: bytes(blosc().compress(page, b"zstd", _ZSTD_LEVEL, int(dtype.itemsize > 1)))
    if encoding == "lz4":
        compress, shuffle = blosc().compress, int(dtype.itemsize > 1)

        def lz4(row: Array) -> bytes:
            packed = compress(row, b"lz4", _LZ4_LEVEL, shuffle)
            # A frame that hardly shrinks is kept as it is, which is several times as quick to read.
            return bytes(packed if len(packed) < _WORTH_IT * row.nbytes else compress(row, b"lz4", 0, 0))

        return lz4
    from simplejpeg import encode_jpeg

    quality, subsampled = jpeg or Jpeg(DEFAULT_QUALITY, False)

    def encode(frame: Array) -> bytes:
        frame = frame.reshape(*frame.shape[:2], -1)
        space, sampling = ("RGB", "420" if subsampled else "444") if frame.shape[2] == 3 else ("GRAY", "Gray")
        return bytes(encode_jpeg(frame, quality, space, sampling, fastdct=False))

    return encode


def decoder(encoding: str, shape: tuple[int, ...]) -> Decoder:
    """A function that decodes one row straight into its bytes in a batch, or raises ValueError."""
    if encoding in ("lz4", "zstd"):
        return _blosc_decoder()
    from simplejpeg import decode_jpeg

    def jpeg(data: Bytes, row: memoryview) -> None:
        frame = decode_jpeg(data, "RGB" if shape[2:] == (3,) else "GRAY", buffer=row)
        if frame.shape[:2] != shape[:2]:
            raise ValueError(f"a frame has shape {frame.shape}, not {shape}")

    return jpeg


@cache
def _blosc_decoder() -> Decoder:
    import cramjam

    header, inflate = _BLOSC_START.unpack_from, cramjam.lz4.decompress_block_into

    def lz4(data: Bytes, row: memoryview) -> None:
        size, length = len(row), len(data)
        if length < _BLOSC_START.size:
            data = bytes(data).ljust(_BLOSC_START.size)
        flags, item, decoded, block, encoded, first, inner = header(data)
        # Blosc trusts its header, and would read past a damaged frame or leave the row unfilled.
        if decoded != size or encoded != length:
            raise ValueError("a frame's header disagrees with the shard's index")
        # A call into Blosc costs half as much as decoding a small frame, so its two plainest forms skip it.
        if flags & _COPIED:
            row[:] = data[16:length]
        elif (
            flags >> 5 == _LZ4 and item == 1 and block == size and first == 20 and inner == length - 24 < size
        ):
            try:
                if inflate(data[24:], row, size) != size:
                    raise ValueError("a frame is short")
            except cramjam.DecompressionError as error:
                raise ValueError(error) from None
        else:
            blosc().decompress(data, row)

    return lz4


def decode_text(data: Bytes) -> str:
    return str(data, "utf-8", "surrogatepass")


@cache
def blosc() -> Any:
    from numcodecs import blosc as library

    # Blosc's own threads order a frame's blocks by chance and do not survive a fork.
    library.use_threads = False
    return library
