"""Image features. Depth in float32 is a PNG whose four channels are the bytes of each number."""

import numpy as np

from epistore.converters.containers.media import pictures
from epistore.converters.containers.media.pictures import Picture
from epistore.converters.formats.rlds.decoding import misfit
from epistore.converters.formats.rlds.features import Leaf
from epistore.schemas.errors import DataError, UsageError, missing_extra
from epistore.schemas.fields import Array, Field

_SHALLOW = ("bool", "uint8")
_PNG_DEPTH_AND_COLOUR = slice(24, 26)
_DEEP_COLOUR_CHANNELS = {b"\x10\x02": 3, b"\x10\x04": 2, b"\x10\x06": 4}


def describe(leaf: Leaf, data: bytes) -> Picture:
    """What an encoded frame decodes to. Its size is its own, as `features.json` may leave that open."""
    dtype, shape, coding = pictures.describe(data)
    if leaf.dtype == "float32":
        if (dtype, shape[2:]) != ("uint8", (4,)):
            raise misfit("a float32 image is no PNG of four channels.")
        return Picture("float32", (*shape[:2], 1), None)
    if channels := _deep_channels(data):
        return Picture("uint16", (*shape[:2], channels), None)
    if _is_rgb(leaf) and dtype in _SHALLOW and shape[2:] != (3,):
        return Picture("uint8", (*shape[:2], 3), None)
    if dtype == "int32" and leaf.dtype == "uint16":  # older versions of Pillow widen it
        dtype = "uint16"
    return Picture(dtype, shape if len(shape) == 3 else (*shape, 1), coding)


def as_encoded(field: Field) -> Field:
    """A camera with the dtype and shape that its files have."""
    if field.dtype == "float32":
        return field.replace(dtype="uint8", shape=(*field.shape[:2], 4))
    return field.replace(shape=field.shape[:2]) if field.shape[2:] == (1,) else field


def decode(leaf: Leaf, encoded: Array, field: Field, first_row: int) -> Array:
    if field.dtype == "uint16" and field.shape[2] > 1:
        return _decode_deep_colour(leaf, encoded, field, first_row)
    if _is_rgb(leaf) and field.dtype == "uint8":
        return _decode_as_rgb(encoded, field, first_row)
    pixels = pictures.decode(encoded, as_encoded(field), first_row)
    return pixels.view(field.dtype).reshape(len(encoded), *field.shape)


def sound_jpegs(leaf: Leaf, encoded: Array, field: Field, first_row: int) -> list[bytes]:
    """The record's checksum vouches for the bytes, so only a frame that does not look whole is decoded."""
    own, result = as_encoded(field), []
    check = pictures.QuickCheck(own)
    for place, data in enumerate(encoded):
        if check.passes(data):
            result.append(data)
            continue
        row = first_row + place
        found = _described_at(data, row)
        if _is_rgb(leaf) and found.shape[:2] == own.shape[:2] and found.shape != own.shape:
            cause = "the image is no colour JPEG, as the first is."
            raise DataError(cause, "Add --images lossless.", row=row, flags=["--images", "lossless"])
        result += pictures.sound_jpegs(encoded[place : place + 1], own, row)
    return result


def _described_at(data: bytes, row: int) -> Picture:
    try:
        return pictures.describe(data)
    except DataError as error:
        error.row = row
        raise


def _is_rgb(leaf: Leaf) -> bool:
    return leaf.dtype == "uint8" and leaf.shape[2:] == (3,)


def _decode_as_rgb(encoded: Array, field: Field, first_row: int) -> Array:
    """tensorflow-datasets stores grey and RGBA files as they are, and reads the declared channels."""
    frames = field.empty(len(encoded))
    for place, data in enumerate(encoded):
        dtype, shape, _ = _described_at(data, first_row + place)
        own = field.replace(dtype=dtype, shape=(*field.shape[:2], *shape[2:])) if dtype in _SHALLOW else field
        pixels = np.atleast_3d(pictures.decode(encoded[place : place + 1], own, first_row + place)[0])
        frames[place] = pixels * 255 if dtype == "bool" else pixels[..., :3]
    return frames


def _deep_channels(data: bytes) -> int | None:
    """The channels of a 16-bit PNG that has several. Pillow would keep only 8 of those bits."""
    return _DEEP_COLOUR_CHANNELS.get(data[_PNG_DEPTH_AND_COLOUR]) if data.startswith(b"\x89PNG") else None


def _decode_deep_colour(leaf: Leaf, encoded: Array, field: Field, first_row: int) -> Array:
    try:
        from imagecodecs import png_decode
    except ImportError:
        cause = f"{field.name} has 16-bit colour PNGs."
        raise UsageError(cause, missing_extra("imagecodecs", "codecs")) from None
    frames = np.empty((len(encoded), *field.shape), np.uint16)
    for place, data in enumerate(encoded):
        if describe(leaf, data) != (field.dtype, field.shape, None):
            cause = f"the image is not {field.dtype} {field.shape}, as the first is."
            raise DataError(cause, "Give every frame of a camera one size.", row=first_row + place)
        try:
            frames[place] = png_decode(data)
        except (RuntimeError, ValueError) as error:
            raise misfit(f"the image cannot be decoded: {error}.").at(row=first_row + place) from None
    return frames
