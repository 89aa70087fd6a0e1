"""Frames of any dtype and layout as pictures that a browser shows."""

import io
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import simplejpeg
from PIL import Image

from epistore.prep.frames.images import channels_first, is_colour, is_picture
from epistore.schemas.fields import Array, Field

_EXACT_PIXELS = 128 * 128  # the page enlarges frames up to this size, which would show JPEG's blocks
_LABELS = re.compile(r"(?<![a-z])(seg|mask)", re.IGNORECASE)
_COLOUR_STEPS = np.array([151, 83, 199])  # odd, so that 256 labels in a row get 256 colours


def painter(field: Field, sample: Callable[[], Array]) -> Callable[[Array], bytes]:
    """A function from one frame of `field` to a JPEG or PNG file.

    Depths and floats get one scale for all frames, so that they do not flicker. `sample` gives the frames
    from which it is taken.
    """
    if is_picture(field):
        to_bytes: Callable[[Array], Array] = np.asarray
    elif _has_labels(field):
        to_bytes = _label_colours
    else:
        to_bytes = partial(_stretched, limits=_limits(field, sample()))
    return lambda frame: _encoded(to_bytes(_grey_or_rgb(field, frame)), is_exact=_has_labels(field))


def media_type(picture: bytes) -> str:
    return "image/png" if picture.startswith(b"\x89PNG") else "image/jpeg"


def _has_labels(field: Field) -> bool:
    return field.dtype == "bool" or (field.numpy_dtype.kind in "iu" and bool(_LABELS.search(field.name)))


def _grey_or_rgb(field: Field, frame: Array) -> Array:
    """[H, W, 1] or [H, W, 3]. A fourth channel is left out."""
    if channels_first(field):
        frame = np.moveaxis(frame, 0, -1)
    return np.atleast_3d(frame)[..., :3]


def _label_colours(frame: Array) -> Array:
    """Label 0 stays black."""
    return np.asarray(frame.astype(np.int64) * _COLOUR_STEPS % 256, np.uint8)


def _limits(field: Field, frames: Array) -> tuple[float, float]:
    """The values that become black and white."""
    values = frames[np.isfinite(frames)].astype(np.float64)
    if not values.any():
        return 0, 1
    if is_colour(field):
        usual_ranges = ((0, 1), (-1, 1), (0, 255))
        fitting = [(low, high) for low, high in usual_ranges if low <= values.min() and values.max() <= high]
        return fitting[0] if fitting else (values.min(), values.max())
    low, high = np.percentile(values[values != 0], [1, 99])  # sensors give 0 where they measured nothing
    if low == high:
        return min(low, 0), max(high, 0)
    return low, high


def _stretched(frame: Array, limits: tuple[float, float]) -> Array:
    low, high = limits
    with np.errstate(over="ignore", invalid="ignore"):
        levels = (frame.astype(np.float64) - low) * (255 / ((high - low) or 1))
    return np.asarray(np.nan_to_num(levels).clip(0, 255).round(), np.uint8)


def _encoded(pixels: Array, is_exact: bool) -> bytes:
    height, width, channels = pixels.shape
    pixels = np.ascontiguousarray(pixels)
    if is_exact or height * width <= _EXACT_PIXELS:
        buffer = io.BytesIO()
        Image.fromarray(pixels if channels == 3 else pixels[..., 0]).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
    space, subsampling = ("RGB", "420") if channels == 3 else ("GRAY", "Gray")
    return bytes(simplejpeg.encode_jpeg(pixels, 90, space, subsampling, fastdct=True))
