"""Columns that hold one JPEG or PNG for each step."""

import base64
import re
from itertools import islice
from typing import Any

import numpy as np

from epistore.converters.containers.budget import Budget
from epistore.converters.containers.media import pictures
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import SEQUENCES, Faults, unfit
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

_LOOKED_AT = 3  # rows, so that a bad first one is reported as such
_FIRST_BYTES = (0xFF, 0x89)  # of a JPEG and a PNG
_BASE64 = re.compile(r"(?:data:image/\w+;base64,)?(?=/9j/|iVBORw0KGgo)")


def encoded_frames(column: Any, budget: Budget, faults: Faults | None) -> Array | None:
    """A column of pictures as an object array of bytes, or None if it holds something else.

    A row that is no picture is an error. With `faults` it is noted there, and another row stands in for it.
    """
    if not isinstance(column, (np.ndarray, *SEQUENCES)):
        return None
    sound = next(filter(_is_picture, map(_as_bytes, islice(column, _LOOKED_AT))), None)
    if sound is None:
        return None
    frames = np.empty(len(column), object)
    for row, value in enumerate(column):
        data = _as_bytes(value)
        if not pictures.is_encoded(data):
            cause = unfit("a JPEG or PNG", value).cause
            if faults is None:
                remedy = "Leave the camera out with --drop, or this episode with --skip-bad."
                raise DataError(cause, remedy, row=row)
            faults[row] = DataError(cause, row=row)
            data = sound
        budget.spend(len(data))
        frames[row] = data
    return frames


def _is_picture(data: bytes) -> bool:
    if not pictures.is_encoded(data):
        return False
    try:
        pictures.describe(data)
    except DataError:  # other values may start with those bytes by chance
        return False
    return True


def _as_bytes(value: Any) -> bytes:
    """The bytes of one row, or none if it cannot be a picture. JSON has them as base64 or as numbers."""
    value = plain(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, np.ndarray):  # OpenCV's `imencode` gives a vector, or a matrix of one column
        is_vector = value.ndim > 0 and value.size == len(value)
        return value.tobytes() if is_vector and value.dtype == np.uint8 else b""
    try:
        if isinstance(value, str) and (start := _BASE64.match(value)):
            return base64.b64decode(value[start.end() :])
        if isinstance(value, list) and value and value[0] in _FIRST_BYTES:
            return bytes(value)
    except (ValueError, TypeError):
        return b""
    return b""
