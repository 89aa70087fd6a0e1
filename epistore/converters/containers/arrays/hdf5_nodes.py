"""Describing the groups and datasets of an HDF5 file."""

import contextlib
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l

from epistore.converters.containers.arrays.hdf5_extents import native_dtype, offset_of
from epistore.converters.containers.arrays.hdf5_headers import Headers
from epistore.converters.containers.arrays.hdf5_rows import read_encoded
from epistore.converters.containers.arrays.hdf5_storage import Rows, Storage, file_of, open_member, storage_of
from epistore.converters.containers.media import pictures
from epistore.converters.containers.values import text_of, too_deep
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT
from epistore.schemas.limits import MAX_FIELDS, MAX_NESTING, MAX_ROW_BYTES

_SMALLEST_PICTURE = 60  # bytes


class Node(NamedTuple):
    """A dataset or a group (`dtype` None). `shape` is None for a dataset with no dataspace.

    A dataset with a JPEG or PNG in each row has a `picture`, and the dtype and shape that they decode to.
    `absent` are the rows that were never written, and `files` all that hold a part of it.
    A dataset that can be read without HDF5 has an `offset` in the first of those.
    """

    path: str
    dtype: str | None
    shape: tuple[int, ...] | None
    has_attributes: bool
    picture: pictures.Picture | None = None
    absent: tuple[Rows, ...] = ()
    files: tuple[str, ...] = ()
    offset: int | None = None


def links(group: Any, prefix: str, headers: Headers) -> list[tuple[bytes, str, Node | None]]:
    """The name and path of each member of a low-level group, and its node if it need not be opened."""
    found: list[tuple[bytes, int | None]] = []

    def note(name: bytes, link: Any) -> None:
        found.append((name, link.u if link.type == h5l.TYPE_HARD else None))

    group.links.iterate(note, info=True)
    files = (file_of(group),)
    is_here = files[0] == headers.file
    members = []
    for name, address in found:
        path, node = prefix + text_of(name), None
        extent = headers.extent(address) if is_here and address is not None else None
        if extent and extent.dtype != "uint8":  # whose rows may be pictures
            node = Node(path, extent.dtype, extent.shape, False, None, (), files, extent.offset)
        members.append((name, path, node))
    return members


def walk(group: Any, headers: Headers) -> list[Node]:
    """Everything under a low-level group id, with links followed."""
    nodes: list[Node] = []

    def visit(parent: Any, prefix: str, depth: int) -> None:
        if depth >= MAX_NESTING:
            raise too_deep()
        for name, path, known in links(parent, prefix, headers):
            if len(nodes) >= 2 * MAX_FIELDS:
                raise DataError(f"it has more than {MAX_FIELDS:,} arrays, which is the limit.")
            if known:
                nodes.append(known)
                continue
            child = open_member(parent, name)
            if isinstance(child, h5d.DatasetID):
                nodes.append(describe(child, path))
            elif isinstance(child, h5g.GroupID):
                nodes.append(describe_group(child, path))
                visit(child, f"{path}/", depth + 1)

    visit(group, "", 0)
    return nodes


def describe_group(group: Any, path: str) -> Node:
    return Node(path, None, None, h5a.get_num_attrs(group) > 0, files=(file_of(group),))


def describe(dataset: Any, path: str) -> Node:
    shape, native = dataset.shape, native_dtype(dataset)
    offset = offset_of(dataset, native, shape) if native and shape is not None else None
    try:
        absent, others = storage_of(dataset, shape) if offset is None else Storage()
    except DataError as error:
        raise error.at(field=path) from None
    has_attributes, files = h5a.get_num_attrs(dataset) > 0, (file_of(dataset), *others)
    if native in (None, "uint8") and (picture := _picture_in(dataset, shape)):
        return Node(path, picture.dtype, (shape[0], *picture.shape), has_attributes, picture, absent, files)
    dtype = native or _dtype_name(dataset.dtype)
    return Node(path, dtype, shape, has_attributes, None, absent, files, offset)


def _dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "biuf":
        return dtype.name
    if h5py.check_string_dtype(dtype):
        return TEXT
    return "'ragged'" if dtype.kind == "O" else f"'{dtype}'"


def _picture_in(dataset: Any, shape: tuple[int, ...] | None) -> pictures.Picture | None:
    """What the first row decodes to, if it is a JPEG or PNG."""
    first = _first_bytes(dataset, dataset.dtype, shape) if shape and shape[0] else None
    if first and pictures.is_encoded(first):
        with contextlib.suppress(DataError):  # raw pixels may start with those bytes by chance
            return pictures.describe(first)
    return None


def _first_bytes(dataset: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes | None:
    is_padded = dtype == np.uint8 and len(shape) == 2 and _SMALLEST_PICTURE < shape[1] <= MAX_ROW_BYTES
    is_ragged = len(shape) == 1 and (dtype.kind in "OS") and h5py.check_ref_dtype(dtype) is None
    return read_encoded(dataset, (0, 1))[0] if is_padded or is_ragged else None
