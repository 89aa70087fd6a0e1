"""Decoding many ROS messages at once, where they differ in nothing but their numbers.

A robot sends its joints hundreds of times a second, each time with the same names. `rosbags` decodes the
first such message, and the numbers of the others are cut from their bytes where it has its own.
"""

import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys.store import Typestore

from epistore.converters.formats.bag.decoding import LITTLE_ENDIAN_CDR
from epistore.schemas.fields import Array

_CDR_HEADER = 4  # bytes, after which its alignment counts
_LENGTH = np.dtype("<u4")
_SCALAR = re.compile(r"bool|u?int(8|16|32|64)|float(32|64)")  # the types that NumPy calls the same


class _Unlike(Exception):
    """The messages must be decoded one by one."""


def decode_alike(store: Typestore, encoding: str, first: Any, serialized: Sequence[bytes]) -> Any:
    """One message that stands for all but the first, or None if they are not alike.

    Each of its numbers has become an array, whose last axis runs over the messages.

    Args:
        store: The definitions of the messages' types.
        encoding: `cdr` or `ros1`.
        first: The first of them, decoded.
        serialized: All of them, which have one length.
    """
    rows = np.frombuffer(b"".join(serialized), np.uint8).reshape(len(serialized), len(serialized[0]))
    try:
        return _Walk(store, encoding == "cdr", rows).whole(first)
    except _Unlike:
        return None


def _widened(values: Array) -> Array:
    """rosbags gives single numbers as Python's, which become float64, and int64 where they fit."""
    if values.dtype.kind == "f":
        return values.astype(np.float64)
    fits = values.dtype.kind in "iu" and values.max() <= np.iinfo(np.int64).max
    return values.astype(np.int64) if fits else values


class _Walk:
    """Along the first message and its bytes together. Every value must be found where it is expected."""

    def __init__(self, store: Typestore, is_cdr: bool, rows: Array) -> None:
        self._store, self._is_cdr, self._rows = store, is_cdr, rows
        self._place = 0

    def whole(self, first: Any) -> Any:
        if self._is_cdr:
            self._same(LITTLE_ENDIAN_CDR)
            self._place = _CDR_HEADER
        result = self._message(first.__msgtype__, first)
        if self._rows.shape[1] - self._place > (3 if self._is_cdr else 0):  # CDR may end in padding
            raise _Unlike
        return result

    def _message(self, name: str, first: Any) -> Any:
        _, fields = self._store.fielddefs[name]
        return SimpleNamespace(**{key: self._value(about, getattr(first, key)) for key, about in fields})

    def _value(self, definition: Any, first: Any) -> Any:
        kind, details = definition
        if kind == Nodetype.NAME:
            return self._message(details, first)
        if isinstance(first, str):
            text = first.encode() + (b"\0" if self._is_cdr else b"")
            self._length(len(text))
            self._same(text)
            return first
        if kind == Nodetype.BASE:
            if not _SCALAR.fullmatch(details[0]):
                raise _Unlike
            (values,) = self._numbers(np.array([first], details[0]))
            return _widened(values)
        if kind == Nodetype.SEQUENCE:
            self._length(len(first))
        if isinstance(first, np.ndarray):
            return self._numbers(first)
        return [self._value(details[0], item) for item in first]

    def _numbers(self, first: Array) -> Array:
        first = first.astype(first.dtype.newbyteorder("<"))
        if len(first):
            self._align(first.itemsize)
        return np.ascontiguousarray(self._take(first.tobytes())[1:]).view(first.dtype).T

    def _length(self, length: int) -> None:
        self._align(_LENGTH.itemsize)
        self._same(np.array(length, _LENGTH).tobytes())

    def _same(self, first: bytes) -> None:
        found = self._take(first)
        if (found != found[0]).any():
            raise _Unlike

    def _take(self, first: bytes) -> Array:
        """The next bytes of every message."""
        found = self._rows[:, self._place : self._place + len(first)]
        if found[0].tobytes() != first:
            raise _Unlike
        self._place += len(first)
        return found

    def _align(self, size: int) -> None:
        if self._is_cdr:
            self._place += -(self._place - _CDR_HEADER) % size
