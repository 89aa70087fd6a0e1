"""Writing an HDF5 file, which can run into a full disk without a crash."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
from h5py import h5f, h5p

from epistore.schemas.fields import Array, Field


def new_file(path: Path) -> h5py.File:
    """As `h5py.File(path, "w")`, but a write that fails raises at once.

    By default HDF5 holds small writes back until their dataset is closed. h5py drops an error there, and
    the process later dies of a segmentation fault.
    """
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0)  # the same for chunked datasets
    access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)  # h5py's own, which old readers open
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    return h5py.File(h5f.create(os.fsencode(path), h5f.ACC_TRUNC, fcpl=creation, fapl=access))


def dtype_of(field: Field) -> Any:
    return h5py.string_dtype() if field.kind == "text" else field.dtype


def put_rows(dataset: Any, first: int, values: Array, *columns: slice) -> None:
    if values.size:
        dataset[first : first + len(values), *columns] = values


def set_attributes(node: Any, attributes: Mapping[str, Any]) -> None:
    """What HDF5 has no type for is written as JSON."""
    for key, value in attributes.items():
        is_plain = isinstance(value, int | float) or (isinstance(value, str) and "\0" not in value)
        written = value if is_plain else json.dumps(value)
        if isinstance(written, str):
            written = written.encode("utf-8", "replace").decode()
        node.attrs[key or "_"] = written
