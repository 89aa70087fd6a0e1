"""Images that a source holds encoded, one JPEG or PNG for each step."""

import contextlib
import io
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from epistore.converters.containers.media import jpeg_markers
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field
from epistore.schemas.limits import MAX_ROW_BYTES

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"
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


class QuickCheck:
    """Whether the JPEGs of a field look sound, as far as that shows without decoding them."""

    def __init__(self, field: Field, only_libjpeg: bool = False) -> None:
        self._picture, self._only_libjpeg = Picture(field.dtype, field.shape, "jpeg"), only_libjpeg
        self._header: jpeg_markers.Header | None = None  # the last that passed. Most cameras have only one.

    def passes(self, data: bytes) -> bool:
        if self._header is None or not data.startswith(self._header.data):
            self._header = self._fitting_header(data)
        return self._header is not None and jpeg_markers.is_whole(data, self._header)

    def _fitting_header(self, data: bytes) -> jpeg_markers.Header | None:
        header = jpeg_markers.header_of(data)
        if header is None or (self._only_libjpeg and not header.is_by_libjpeg):
            return None
        with contextlib.suppress(DataError):
            return header if describe(data) == self._picture else None
        return None


def _unpadded(data: bytes) -> bytes:
    end = data.rfind(jpeg_markers.END) if data.startswith(_JPEG) else -1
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
