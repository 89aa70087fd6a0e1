"""Reading the rows of an open HDF5 dataset."""

import functools
import math
from typing import Any

import h5py
import numpy as np
from h5py import h5s, h5t

from epistore.converters.containers.arrays.hdf5_extents import native_dtype
from epistore.converters.containers.values import text_of
from epistore.schemas.fields import Array


def read_encoded(dataset: Any, rows: tuple[int, int]) -> Array:
    """The bytes of each row."""
    found = read_rows(dataset, rows) if dataset.dtype.kind == "u" else h5py.Dataset(dataset)[slice(*rows)]
    return np.fromiter(map(bytes, found), object, len(found))


def read_rows(dataset: Any, rows: tuple[int, int] | None = None) -> Array:
    """Rows of a low-level dataset id, or all of it, in native byte order."""
    native, space = native_dtype(dataset), dataset.get_space()
    dtype = np.dtype(native or dataset.dtype)
    if dtype.kind not in "biuf":
        texts = np.asarray(h5py.Dataset(dataset)[() if rows is None else slice(*rows)], object)
        return np.fromiter(map(text_of, texts.ravel()), object, texts.size).reshape(texts.shape)
    shape, memory = space.shape, h5s.ALL
    if rows is not None and rows != (0, shape[0]):
        shape = (rows[1] - rows[0], *shape[1:])
        if math.prod(shape):
            space.select_hyperslab((rows[0], *[0] * (len(shape) - 1)), shape)
            memory = h5s.create_simple(shape)
    result = np.empty(shape, f"{dtype.kind}{dtype.itemsize}")
    if result.size:
        dataset.read(memory, space, result, mtype=_memory_type(result.dtype))
    return result


@functools.cache
def _memory_type(dtype: np.dtype[Any]) -> Any:
    return h5t.py_create(dtype)
