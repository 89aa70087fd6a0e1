"""The attributes of HDF5 groups and datasets. Most are one number or text, which the low-level API reads."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from h5py import h5, h5a, h5d, h5p, h5t

from epistore.converters.containers.arrays.hdf5_extents import NATIVE_TYPES
from epistore.converters.containers.values import text_of, to_json

_TEXTS = (h5py.string_dtype("utf-8"), h5py.string_dtype("ascii"))
_DTYPES = {key: np.dtype(name) for key, name in NATIVE_TYPES.items()}
_DTYPES |= {h5t.py_create(dtype, logical=True).encode(): dtype for dtype in _TEXTS}
_IN_MEMORY = {key: h5t.py_create(dtype) for key, dtype in _DTYPES.items()}


def names_of(node: Any, order: int = h5.INDEX_NAME) -> list[bytes]:
    """Those of the attributes of a low-level group or dataset."""
    names: list[bytes] = []
    h5a.iterate(node, names.append, index_type=order)
    return names


def read_all(node: Any) -> dict[str, Any]:
    """As JSON values, in the order in which h5py gives them."""
    names = names_of(node)
    if len(names) > 1 and node.get_create_plist().get_attr_creation_order() & h5p.CRT_ORDER_TRACKED:
        names = names_of(node, h5.INDEX_CRT_ORDER)
    return read_some(node, names)


def read_some(node: Any, names: Iterable[bytes]) -> dict[str, Any]:
    return {text_of(name): value_of(_read(node, name)) for name in names}


def value_of(value: Any) -> Any:
    """What h5py has read, as a JSON value."""
    return None if isinstance(value, h5py.Empty) else to_json(value)


def _read(node: Any, name: bytes) -> Any:
    attribute = h5a.open(node, name)
    stored = attribute.get_type().encode()
    if stored not in _DTYPES or attribute.shape != ():
        owner = h5py.Dataset(node) if isinstance(node, h5d.DatasetID) else h5py.Group(node)
        return owner.attrs[name]
    value = np.zeros((), _DTYPES[stored])
    attribute.read(value, mtype=_IN_MEMORY[stored])
    return value.item()
