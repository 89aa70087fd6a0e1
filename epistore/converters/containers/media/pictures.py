"""Images that a source holds encoded, one JPEG or PNG for each step."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field
from epistore.schemas.limits import MAX_ROW_BYTES

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"
_JPEG_END = b"\xff\xd9"
_START_OF_SCAN = 0xDA
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # any but a stuffed byte or a restart, which a scan may hold
_HOLE = bytes(64)
_MODES = {"L": ("uint8", ()), "RGB": ("uint8", (3,)), "RGBA": ("uint8", (4,)), "I;16": ("uint16", ())}
_MODES |= {"I": ("int32", ()), "F": ("float32", ()), "P": ("uint8", (3,)), "1": ("bool", ())}


class Picture(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    coding: Literal["jpeg"] | None


def is_encoded(data: bytes) -> bool:
    return data.startswith((_JPEG, _PNG))


@contextlib.contextmanager
def _decoding(row: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise error.at(row=row) from None
    except Exception as error:  # Pillow's plugins raise nearly anything
        raise DataError(
            f"the image cannot be decoded: {error}.", "Record or copy it again.", row=row
        ) from None


def describe(data: bytes) -> Picture:
    """From the header alone."""
    with _decoding(0):
        if data.startswith(_JPEG):
            from simplejpeg import decode_jpeg_header

            height, width, space, _ = decode_jpeg_header(data, strict=False)
            return Picture("uint8", (height, width) if space == "Gray" else (height, width, 3), "jpeg")
        from PIL import Image

        with Image.open(io.BytesIO(data), formats=("PNG", "TIFF", "WEBP", "BMP")) as image:
            dtype, channels = _MODES[image.mode]
            return Picture(dtype, (image.height, image.width, *channels), None)


def decode(encoded: Array, field: Field, first_row: int) -> Array:
    result = field.empty(len(encoded))
    for place, data in enumerate(encoded):
        with _decoding(first_row + place):
            if _checked(data, field).coding:
                from simplejpeg import decode_jpeg

                colours = "RGB" if field.shape[2:] == (3,) else "GRAY"
                decode_jpeg(_unpadded(data), colours, buffer=result[place])
                continue
            from PIL import Image

            with Image.open(io.BytesIO(data)) as image:
                pixels = np.asarray(image.convert("RGB") if image.mode == "P" else image)
                result[place] = pixels.reshape(field.shape)
    return result


def sound_jpegs(encoded: Array, field: Field, first_row: int) -> list[bytes]:
    """The bytes without their padding, once each has decoded: damage must not wait for a training run."""
    from simplejpeg import decode_jpeg

    result = list(map(_unpadded, encoded))
    for place, data in enumerate(result):
        with _decoding(first_row + place):
            if not _checked(data, field).coding:
                cause = "the image is no JPEG, as the first is."
                raise DataError(cause, "Add --images lossless.", flags=["--images", "lossless"])
            decode_jpeg(data, "GRAY", min_height=1, min_width=1)  # at an eighth of its size
    return result


def is_whole_jpeg(data: bytes) -> bool:
    """Whether a JPEG has one scan, which runs to its end with no stray marker and no hole of zeros.

    This is far quicker than decoding, and does not notice changed bits. A sound file may fail it.
    """
    place = 2
    while place + 4 <= len(data) and data[place] == 0xFF:
        kind = data[place + 1]
        place += 2 + (data[place + 2] << 8 | data[place + 3])
        if kind == _START_OF_SCAN:
            marker = _MARKER.search(data, place)
            is_last = marker is not None and marker.start() > place and marker.end() == len(data)
            return is_last and data.endswith(_JPEG_END) and data.find(_HOLE, place) < 0
    return False


def _unpadded(data: bytes) -> bytes:
    end = data.rfind(_JPEG_END) if data.startswith(_JPEG) else -1
    return data if end < 0 else data[: end + 2]


def _checked(data: bytes, field: Field) -> Picture:
    try:
        found = describe(data)
    except DataError as error:
        error.row = None
        raise
    fits = found.shape == field.shape and np.can_cast(found.dtype, field.dtype)
    if not fits or field.row_bytes > MAX_ROW_BYTES:
        cause = f"the image is {found.dtype} {found.shape}, but the first is {field.dtype} {field.shape}."
        raise DataError(cause, "Give every frame of a camera one size.")
    return found
