"""Recognizing the plainest datasets by their object headers, without having HDF5 open them.

Opening is most of the time that a file of many small arrays takes. A header is taken only if it has
version 1, which h5py writes by default, and each of its messages is known. HDF5 opens all other objects,
damaged ones included.
"""

import math
import os
import struct
from typing import Any

import numpy as np

from epistore.converters.containers.arrays.hdf5_extents import NATIVE_TYPES, Extent
from epistore.converters.containers.arrays.hdf5_storage import file_of

_MOST_BYTES = 512  # h5py's have 272
_PREFIX = struct.Struct("<BxHxxxxIxxxx")  # version, number of messages, and their bytes
_MESSAGE = struct.Struct("<HHBxxx")  # kind, bytes, flags
_SPACE = struct.Struct("<BBBxxxxx")  # version, rank, and whether the largest shape follows the shape
_LAYOUT = struct.Struct("<BBQQ")  # version, class, offset, bytes
_CONTIGUOUS = (3, 1)  # the version and class of a layout

_DATASPACE, _DATATYPE, _DATA_LAYOUT = 0x01, 0x03, 0x08
_IDLE = {0x00, 0x04, 0x05, 0x12}  # padding, fill values and the time of change
_CONSTANT = 0x01  # the one flag that does not change how a message is read

# `encode` gives two bytes and then the message, which a header pads with zeros.
_DTYPES = {encoded[2:].rstrip(b"\0"): np.dtype(name) for encoded, name in NATIVE_TYPES.items()}
_NAMES = {dtype: dtype.name for dtype in _DTYPES.values()}


class Headers:
    """Those of one open file, given by its low-level id."""

    def __init__(self, file: Any) -> None:
        self.file = file_of(file)
        settings = file.get_create_plist()
        self._has_plain_addresses = not settings.get_userblock() and settings.get_sizes() == (8, 8)
        self._descriptor = file.get_vfd_handle()
        self._end = os.fstat(self._descriptor).st_size

    def extent(self, address: int) -> Extent | None:
        """That of the object at a hard link's address, if it is a plain array without attributes."""
        if not self._has_plain_addresses or address >= self._end:
            return None
        try:
            return self._extent(_messages(os.pread(self._descriptor, _MOST_BYTES, address)))
        except struct.error:  # a message is shorter than its kind must be
            return None

    def _extent(self, messages: dict[int, bytes]) -> Extent | None:
        if messages.keys() != {_DATASPACE, _DATATYPE, _DATA_LAYOUT}:
            return None
        dtype = _DTYPES.get(messages[_DATATYPE].rstrip(b"\0"))
        shape = _shape(messages[_DATASPACE])
        version, kind, offset, size = _LAYOUT.unpack_from(messages[_DATA_LAYOUT])
        if dtype is None or not shape or (version, kind) != _CONTIGUOUS:
            return None
        if not size or size != math.prod(shape) * dtype.itemsize or not 0 < offset <= self._end - size:
            return None
        return Extent(offset, _NAMES[dtype], shape)


def _messages(header: bytes) -> dict[int, bytes]:
    """By their kind, but for the idle ones. There are none if anything is unusual."""
    version, count, size = _PREFIX.unpack_from(header)
    place, end = _PREFIX.size, _PREFIX.size + size
    if version != 1 or end > len(header):
        return {}
    messages = {}
    for _ in range(count):
        kind, size, flags = _MESSAGE.unpack_from(header, place)
        place += _MESSAGE.size
        if flags > _CONSTANT or kind in messages:
            return {}
        if kind not in _IDLE:
            messages[kind] = header[place : place + size]
        place += size
    return messages if place == end else {}


def _shape(message: bytes) -> tuple[int, ...] | None:
    """None for another version, and for an array that may grow, as no contiguous one does."""
    version, rank, has_largest = _SPACE.unpack_from(message)
    sides = f"<{rank}Q"
    shape = struct.unpack_from(sides, message, _SPACE.size)
    largest = struct.unpack_from(sides, message, _SPACE.size + 8 * rank) if has_largest else shape
    return shape if version == 1 and has_largest <= 1 and largest == shape else None
