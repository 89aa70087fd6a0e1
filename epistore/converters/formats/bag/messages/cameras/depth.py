"""The `compressedDepth` transport of ROS: twelve bytes of header, then a PNG or RVL of 16-bit values."""

import struct

import numpy as np

from epistore.converters.containers.media import pictures
from epistore.converters.formats.bag.messages.cameras.frames import Layout
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field

_HEADER = struct.Struct("<i2f")  # the floats A and B turn a value into metres
_RVL_SIZE = struct.Struct("<2I")  # the width and the height
_MOST_NIBBLES = 11  # in one number of 32 bits


def _damaged() -> DataError:
    return DataError("the compressed depth image is damaged.", "Record or copy it again.")


def _body(layout: Layout, data: bytes) -> bytes:
    """Some drivers leave the header out of an image in millimetres, which does not need it."""
    if pictures.is_encoded(data) and not _is_inverse(layout):
        return data
    if len(data) < _HEADER.size + _RVL_SIZE.size:
        raise _damaged()
    return data[_HEADER.size :]


def _is_inverse(layout: Layout) -> bool:
    return layout.encoding.startswith("32fc1")


def describe(layout: Layout, data: bytes) -> tuple[str, tuple[int, ...]]:
    """The dtype and shape of the pixels."""
    body, dtype = _body(layout, data), "float32" if _is_inverse(layout) else "uint16"
    if layout.encoding.endswith("rvl"):
        width, height = _RVL_SIZE.unpack_from(body)
        return dtype, (height, width)
    return dtype, pictures.describe(body).shape


def decode(layout: Layout, data: bytes, out: Array) -> None:
    """Where there is no measurement, 16UC1 has zero and 32FC1 has NaN, as in the images that were sent."""
    body = _body(layout, data)
    if layout.encoding.endswith("rvl"):
        values = _from_rvl(body[_RVL_SIZE.size :], out.size).reshape(out.shape)
    else:
        values = pictures.decode(np.array([body], object), Field.of("depth", "int32", out.shape), 0)[0]
    if not _is_inverse(layout):
        out[...] = values
        return
    _, a, b = _HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        out[...] = np.where(values == 0, np.nan, np.float32(a) / (values.astype(np.float32) - np.float32(b)))


def _from_rvl(data: bytes, pixels: int) -> Array:
    """Runs of: a count of zeros, a count of other values, and the difference of each from the last such."""
    numbers = _rvl_numbers(data)
    is_difference, is_measured = np.zeros(len(numbers), bool), np.zeros(pixels, bool)
    place = pixel = 0
    while pixel < pixels:
        if place + 2 > len(numbers):
            raise _damaged()
        zeros, others = numbers[place : place + 2].tolist()
        place, pixel = place + 2 + others, pixel + zeros + others
        if place > len(numbers) or pixel > pixels:
            raise _damaged()
        is_difference[place - others : place] = is_measured[pixel - others : pixel] = True
    zigzag = numbers[is_difference]
    values = np.zeros(pixels, np.uint16)
    values[is_measured] = ((zigzag >> 1) ^ -(zigzag & 1)).cumsum() & 0xFFFF
    return values


def _rvl_numbers(data: bytes) -> Array:
    """Each nibble has three bits of a number, lowest first, and a fourth that says whether more follow."""
    words = np.frombuffer(data, "<u4", len(data) // 4)
    nibbles = ((words[:, None] >> np.arange(28, -1, -4, dtype=np.uint32)) & 15).ravel().astype(np.int64)
    ends = np.flatnonzero(nibbles < 8) + 1
    lengths = np.diff(ends, prepend=0)
    if not len(ends) or lengths.max() > _MOST_NIBBLES:
        raise _damaged()
    starts = ends - lengths
    shifts = 3 * (np.arange(ends[-1]) - starts.repeat(lengths))
    return np.asarray(np.add.reduceat((nibbles[: ends[-1]] & 7) << shifts, starts))
