"""Arrays that lie in an HDF5 file just as they would in memory, and so can be read by their offset.

HDF5 takes longer to open a small array than the system takes to read it, so each is opened only once.
"""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from h5py import h5t

from epistore.converters.containers.arrays.hdf5_storage import Rows
from epistore.schemas.errors import DataError
from epistore.schemas.fields import NUMERIC_DTYPES, Array

# By HDF5's whole description of a type, so another byte order, precision or padding is not among them.
NATIVE_TYPES = {h5t.py_create(np.dtype(name), logical=True).encode(): name for name in NUMERIC_DTYPES}


class Extent(NamedTuple):
    """A whole array, at `offset` bytes from the start of its file."""

    offset: int
    dtype: str
    shape: tuple[int, ...]


def native_dtype(dataset: Any) -> str | None:
    """The dtype of a low-level dataset, if its numbers are stored as NumPy holds them."""
    return NATIVE_TYPES.get(dataset.get_type().encode())


def offset_of(dataset: Any, dtype: str, shape: tuple[int, ...]) -> int | None:
    """None for a dataset that is chunked, compact, virtual, in a raw file, empty or never written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    offset: int | None = dataset.get_offset()
    if offset is None or not size or dataset.get_storage_size() != size:
        return None
    return offset


def read_extent(descriptor: int, extent: Extent, rows: Rows | None) -> Array:
    """Some rows, or all of it."""
    offset, dtype, shape = extent
    if rows is None:
        result = np.empty(shape, dtype)
    elif not 0 <= rows[0] <= rows[1] <= shape[0]:  # other arrays lie there
        raise DataError(f"it has {shape[0]:,} rows, but those up to {rows[1]:,} are needed.")
    else:
        result = np.empty((rows[1] - rows[0], *shape[1:]), dtype)
        offset += rows[0] * math.prod(shape[1:]) * result.itemsize
    _fill(descriptor, result, offset)
    return result


def _fill(descriptor: int, result: Array, offset: int) -> None:
    while result.size:
        try:
            done = os.preadv(descriptor, [result.data], offset)
        except OSError as error:
            raise DataError(
                f"cannot be read: {error.strerror}.", "Check the disk, or copy it again."
            ) from None
        if done == result.nbytes:
            return
        if not done:
            raise DataError("the file is truncated: it ends within this array.", "Copy or download it again.")
        result = result.reshape(-1).view(np.uint8)[done:]  # one call gives at most 2 GiB
        offset += done
