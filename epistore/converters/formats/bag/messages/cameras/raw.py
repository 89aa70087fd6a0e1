"""Uncompressed images in the encodings of ROS. Colour comes out as RGB or RGBA, and all else as recorded."""

import re
from typing import NamedTuple

import numpy as np

from epistore.converters.formats.bag.messages.cameras.frames import Bytes, Layout
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

_NAMED = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_OPENCV = re.compile(r"(8u|8s|16u|16s|32s|32f|64f)c([1-9]?)")
_OPENCV_KINDS = {"u": "uint", "s": "int", "f": "float"}
_CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
# Where the first Y, the U and the V are in the four bytes of two pixels.
_PACKED_YUV = {"uyvy": (1, 0, 2), "yuv422": (1, 0, 2), "yuyv": (0, 1, 3), "yuv422_yuy2": (0, 1, 3)}
_PLANAR_YUV = ("nv12", "nv21")  # a plane of Y, then one of U and V in turns, at half the size


class _Cells(NamedTuple):
    """How the bytes are stored, before any conversion of colour."""

    colours: str
    dtype: str
    channels: int


def _cells(encoding: str) -> _Cells:
    if named := _NAMED.fullmatch(encoding):
        return _Cells(named[1], f"uint{named[2]}", _CHANNELS.get(named[1], 1))
    if typed := _OPENCV.fullmatch(encoding):
        return _Cells("", _OPENCV_KINDS[typed[1][-1]] + typed[1][:-1], int(typed[2] or 1))
    if encoding in _PACKED_YUV or encoding in _PLANAR_YUV:
        return _Cells("yuv", "uint8", 2 if encoding in _PACKED_YUV else 1)
    remedy = "Leave the topic out, or record it as rgb8, bgr8, mono8, mono16, Bayer, YUV 4:2:2, NV12 or JPEG."
    raise DataError(f"the images have the encoding '{encoding}', which is unknown.", remedy)


def describe(layout: Layout) -> tuple[str, tuple[int, ...]]:
    """The dtype and shape of the pixels."""
    colours, dtype, channels = _cells(layout.encoding)
    if colours == "yuv" or colours.startswith("bayer"):
        channels = 3
    return dtype, (layout.height, layout.width) if channels == 1 else (layout.height, layout.width, channels)


def _rows(layout: Layout) -> int:
    return layout.height * 3 // 2 if layout.encoding in _PLANAR_YUV else layout.height


def _step(layout: Layout, size: int) -> int:
    """The bytes from one row to the next, which some publishers leave at zero or give in pixels."""
    _, dtype, channels = _cells(layout.encoding)
    tight = layout.width * channels * np.dtype(dtype).itemsize
    if size == tight * _rows(layout):
        return tight
    if layout.step >= tight and size == layout.step * _rows(layout):
        return layout.step
    cause = (
        f"an image of {layout.width}×{layout.height} in {layout.encoding} has {size:,} bytes, "
        f"not {max(layout.step, tight) * _rows(layout):,}."
    )
    raise DataError(cause, "Leave the topic out, or record it again.")


def check(layout: Layout, size: int) -> None:
    """That so many bytes make an image."""
    _step(layout, size)
    is_odd = layout.width % 2 or (layout.encoding in _PLANAR_YUV and layout.height % 2)
    if _cells(layout.encoding).colours == "yuv" and is_odd:
        cause = f"an image in {layout.encoding} cannot have the odd size {layout.width}×{layout.height}."
        raise DataError(cause, "Leave the topic out, or record it again.")


def decode(layout: Layout, data: Bytes, out: Array) -> None:
    colours, dtype, channels = _cells(layout.encoding)
    stored = np.dtype(dtype).newbyteorder(">" if layout.is_big_endian else "<")
    strides = (_step(layout, len(data)), channels * stored.itemsize, stored.itemsize)
    cells: Array = np.ndarray((_rows(layout), layout.width, channels), stored, data, strides=strides)
    if colours.startswith("bgr"):
        for channel, own in enumerate((2, 1, 0, 3)[:channels]):  # several times faster than one reversed copy
            out[..., channel] = cells[..., own]
    elif colours.startswith("bayer"):
        out[...] = demosaic(cells[..., 0], colours.removeprefix("bayer_"))
    elif colours == "yuv":
        out[...] = _from_yuv(cells, layout)
    else:
        out[...] = cells.reshape(out.shape)


def demosaic(mosaic: Array, pattern: str) -> Array:
    """Bilinear: a colour that a pixel lacks is the mean of its nearest neighbours that have it."""
    height, width = mosaic.shape
    padded = np.pad(mosaic, 1, mode="reflect").astype(np.uint32)  # which continues the pattern
    result = np.empty((height, width, 3), mosaic.dtype)
    for row, column in np.ndindex(2, 2):
        for channel, colour in enumerate("rgb"):
            around = [
                (y, x)
                for y, x in np.ndindex(3, 3)
                if pattern[(row + y - 1) % 2 * 2 + (column + x - 1) % 2] == colour
            ]
            nearest = [(1, 1)] if (1, 1) in around else around
            total = sum(padded[row + y : height + y : 2, column + x : width + x : 2] for y, x in nearest)
            result[row::2, column::2, channel] = (total + len(nearest) // 2) // len(nearest)
    return result


def _from_yuv(cells: Array, layout: Layout) -> Array:
    """By BT.601 in the limited range, as cv_bridge does."""
    height, width = layout.height, layout.width
    if layout.encoding in _PACKED_YUV:
        y_at, u_at, v_at = _PACKED_YUV[layout.encoding]
        rows = cells.reshape(height, 2 * width)
        y, u, v = rows[:, y_at::2], rows[:, u_at::4], rows[:, v_at::4]
    else:
        y, chroma = cells[:height, :, 0], cells[height:, :, 0].repeat(2, axis=0)
        u_at = _PLANAR_YUV.index(layout.encoding)
        u, v = chroma[:, u_at::2], chroma[:, 1 - u_at :: 2]
    luma = 1.164 * (np.maximum(y, 16).astype(np.float32) - 16)
    u, v = u.astype(np.float32) - 128, v.astype(np.float32) - 128
    shifts = (1.596 * v, -0.391 * u - 0.813 * v, 2.018 * u)
    rgb = np.stack([luma + shift.repeat(2, axis=1) for shift in shifts], axis=-1)
    return np.asarray(rgb.round().clip(0, 255), np.uint8)
