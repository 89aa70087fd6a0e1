"""Groups of named arrays that are read lazily, whatever holds them."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np
from h5py import h5d, h5g

from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_extents import Extent
from epistore.converters.containers.arrays.hdf5_nodes import Node, describe, describe_group, links
from epistore.converters.containers.arrays.hdf5_storage import open_member
from epistore.converters.containers.arrays.zarr_arrays import ZarrArrays
from epistore.converters.containers.values import text_of, to_json, too_deep
from epistore.schemas.errors import DataError
from epistore.schemas.fields import NUMERIC_DTYPES, TEXT, Array
from epistore.schemas.limits import MAX_FIELDS, MAX_NESTING

Selection = tuple[int | slice, ...]  # along the first axes; empty for a whole array


class Contents(NamedTuple):
    """All groups and arrays, parents first, and by path what is wrong with those that cannot be opened."""

    nodes: list[Node]
    faults: dict[str, DataError]


class Tree(Protocol):
    """It can be pickled, and opens its files on demand. The root's path is empty."""

    def contents(self) -> Contents: ...

    def read(self, path: str, selection: Selection, encoded: bool = False) -> Array: ...

    def attributes(self, path: str) -> dict[str, Any]: ...

    def close(self) -> None: ...


class Hdf5Tree:
    """An HDF5 file. A compound dataset appears as a group with an array for each of its columns."""

    def __init__(self, path: Path) -> None:
        self.file = hdf5.LazyFile(path)
        self._columns: dict[str, tuple[str, tuple[str, ...]]] = {}  # the dataset, and the names within it
        self._extents: dict[str, Extent] = {}

    def contents(self) -> Contents:
        found = Contents([], {})
        most = 2 * MAX_FIELDS + self.file.path.stat().st_size  # links can show one group many times

        def visit(group: Any, prefix: str, depth: int) -> None:
            if depth >= MAX_NESTING:
                raise too_deep()
            for name, path, known in links(group, prefix, self.file.headers):
                if len(found.nodes) > most:
                    raise DataError("its links lead to more arrays than it has bytes, which is the limit.")
                if known:
                    found.nodes.append(known)
                    continue
                try:
                    with hdf5.translated_errors():
                        child = open_member(group, name)
                        found.nodes.extend(self._describe(child, path))
                except DataError as error:
                    found.faults[path] = error
                    continue
                if isinstance(child, h5g.GroupID):
                    visit(child, f"{path}/", depth + 1)

        with hdf5.translated_errors():
            visit(self.file.root.id, "", 0)
        for node in found.nodes:
            if (offset := self.file.offset(node)) is not None:
                self._extents[node.path] = Extent(offset, str(node.dtype), node.shape or ())
        return found

    def _describe(self, member: Any, path: str) -> list[Node]:
        if isinstance(member, h5g.GroupID):
            return [describe_group(member, path)]
        if not isinstance(member, h5d.DatasetID):  # a named type
            return []
        node = describe(member, path)
        if node.shape is None or node.dtype in NUMERIC_DTYPES or not member.dtype.names:
            return [node]
        return self._split(node, member.dtype, path, ())

    def _split(self, node: Node, dtype: np.dtype[Any], dataset: str, names: tuple[str, ...]) -> list[Node]:
        """The columns of a compound dataset, or of a compound column."""
        nodes = [node._replace(dtype=None, shape=None)]
        for name in dtype.names or ():
            own, path = dtype[name], f"{node.path}/{name}"
            kind = TEXT if h5py.check_string_dtype(own.base) else own.base.name
            shape = (*(node.shape or ()), *own.shape)
            column = node._replace(path=path, dtype=kind, shape=shape, has_attributes=False)
            if own.base.names:
                nodes += self._split(column, own.base, dataset, (*names, name))
            else:
                nodes.append(column)
                self._columns[path] = dataset, (*names, name)
        return nodes

    def is_column(self, path: str) -> bool:
        return path in self._columns

    def read(self, path: str, selection: Selection, encoded: bool = False) -> Array:
        dataset, names = self._columns.get(path, (path, ()))
        if not names and not selection:
            return self._rows(path, None, encoded)
        if not names and len(selection) == 1 and isinstance(rows := selection[0], slice):
            return self._rows(path, (rows.start, rows.stop), encoded)
        with hdf5.translated_errors():
            stored = h5py.Dataset(self.file.dataset(dataset))
            values = (stored.fields([names[0]]) if names else stored)[selection]
        for name in names:
            values = values[name]
        return _native(np.asarray(values))

    def _rows(self, path: str, rows: tuple[int, int] | None, encoded: bool) -> Array:
        if extent := self._extents.get(path):
            return self.file.read_at(path, extent, rows)
        return self.file.read(path, rows, encoded)

    def attributes(self, path: str) -> dict[str, Any]:
        return self.file.attributes(path)

    def close(self) -> None:
        self.file.close()


class ZarrTree:
    """A folder or a zip that holds a Zarr group."""

    def __init__(self, path: Path) -> None:
        self.arrays = ZarrArrays(path, "")

    def contents(self) -> Contents:
        nodes: dict[str, Node] = {}
        for path in self.arrays.paths:
            levels = path.split("/")
            for group in ("/".join(levels[:depth]) for depth in range(1, len(levels))):
                nodes.setdefault(group, Node(group, None, None, has_attributes=True))
            nodes[path] = Node(path, *self.arrays.describe(path), bool(self.arrays.attributes_of(path)))
        return Contents(list(nodes.values()), {})

    def read(self, path: str, selection: Selection, encoded: bool = False) -> Array:
        if len(selection) == 1 and isinstance(rows := selection[0], slice):
            return _native(self.arrays.read(path, (rows.start, rows.stop)))
        return _native(self.arrays.select(path, selection))

    def attributes(self, path: str) -> dict[str, Any]:
        return dict(to_json(self.arrays.attributes_of(path)))

    def close(self) -> None:
        self.arrays.close()


def _native(values: Array) -> Array:
    """A copy with numbers in this machine's byte order, and texts as `str`."""
    if values.dtype.kind in "biuf":
        return values.astype(f"{values.dtype.kind}{values.dtype.itemsize}", order="C")
    return np.fromiter(map(text_of, values.ravel().tolist()), object, values.size).reshape(values.shape)
