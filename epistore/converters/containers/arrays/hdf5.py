"""Reading HDF5 files. h5py's low-level API is used, which is about three times as fast on small arrays."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
from h5py import h5d, h5o

from epistore.converters.containers.arrays import hdf5_attributes
from epistore.converters.containers.arrays.hdf5_extents import Extent, read_extent
from epistore.converters.containers.arrays.hdf5_headers import Headers
from epistore.converters.containers.arrays.hdf5_nodes import Node, walk
from epistore.converters.containers.arrays.hdf5_rows import read_encoded, read_rows
from epistore.converters.containers.values import text_of
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

_MAGIC = b"\x89HDF\r\n\x1a\n"
_METADATA_CACHE_BYTES = 1 << 19  # HDF5's own default lets memory grow with the number of episodes


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        for offset in (0, *(512 << shift for shift in range(12))):  # a user block may come first
            file.seek(offset)
            if file.read(len(_MAGIC)) == _MAGIC:
                return True
    return False


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    """Turns the many kinds of error by which h5py reports a damaged file into DataError."""
    try:
        yield
    except DataError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        text = str(error.args[-1] if error.args else error)
        if "truncated file" in text:
            raise DataError(f"the file is truncated: {text}.", "Copy or download it again.") from None
        if "lock" in text and "block" not in text:
            raise DataError("another program is writing the file.", "Wait until it has closed it.") from None
        if "plugin" in text or "required filter" in text or "open directory" in text:
            raise DataError("its compression needs a plugin.", "Run `pip install hdf5plugin`.") from None
        remedy = "The file is damaged: copy it again, or go on without this part with --skip-bad."
        raise DataError(f"HDF5 cannot read it: {text}.", remedy) from None


def top_level(path: Path, within: str | None = None) -> list[str]:
    """The paths at a file's root and in one of its groups, or none if it cannot be read as HDF5."""
    try:
        with translated_errors(), open_file(path) as file:
            inner = members(file[within].id) if within and isinstance(file.get(within), h5py.Group) else []
            return members(file.id) + [f"{within}/{name}" for name in inner]
    except DataError:
        return []


def open_file(path: Path) -> Any:
    if find_spec("hdf5plugin"):
        import_module("hdf5plugin")  # registers further compression filters
    # The chunk cache is large so that a compressed chunk that spans many frames is inflated once.
    file = h5py.File(path, "r", driver="sec2", rdcc_nbytes=64 << 20, rdcc_nslots=10007)
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    # A group's names are one entry. Were there no room for it, each lookup would read all of them again.
    names = 0
    with contextlib.suppress(KeyError, OSError, RuntimeError, ValueError):  # the scan tells what is wrong
        names = len(file)
        is_hard_link = file.id.links.get_info(b"data").type == h5py.h5l.TYPE_HARD
        if is_hard_link and isinstance(file["data"], h5py.Group):
            names = len(file["data"])
    cache.min_size = cache.initial_size = cache.max_size = min(_METADATA_CACHE_BYTES + 48 * names, 128 << 20)
    file.id.set_mdc_config(cache)
    return file


def encode(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


def members(group: Any) -> list[str]:
    names: list[bytes] = []
    group.links.iterate(names.append)
    return [text_of(name) for name in names]


class LazyFile:
    """A file that opens on first use and pickles as its path. The last datasets used stay open."""

    def __init__(self, path: Path, version: tuple[int, int] | None = None) -> None:
        self.path = path.absolute()
        self._version = version  # its size and time when it was first opened, for which offsets hold
        self._file: Any = None
        self._descriptor: int | None = None  # HDF5's own, while the file is open in that version
        self._headers: Headers | None = None
        self._datasets: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyFile, (self.path, self._version)

    @property
    def root(self) -> Any:
        if self._file is None:
            self._open()
        return self._file

    def _open(self) -> None:
        self._file = open_file(self.path)
        descriptor = self._file.id.get_vfd_handle()
        status = os.fstat(descriptor)
        version = (status.st_size, status.st_mtime_ns)
        self._version = self._version or version
        self._descriptor = descriptor if version == self._version else None

    @property
    def headers(self) -> Headers:
        if self._headers is None:
            self._headers = Headers(self.root.id)
        return self._headers

    def walk(self, group: Any = None) -> list[Node]:
        """Everything under a low-level group id or the root, with links followed."""
        return walk(self.root.id if group is None else group, self.headers)

    def attributes(self, path: str = "") -> dict[str, Any]:
        """Those of a group or dataset, or else of the root, as JSON values."""
        with translated_errors():
            return hdf5_attributes.read_all(h5o.open(self.root.id, encode(path or ".")))

    def value(self, path: str) -> Any:
        """A small dataset as a JSON value."""
        with translated_errors():
            return hdf5_attributes.value_of(self.root[encode(path)][()])

    def offset(self, node: Node) -> int | None:
        """That of a node in this file, and None for one that a link has led to in another."""
        return node.offset if node.files == (str(self.path),) else None

    def others(self, files: Iterable[str]) -> set[str]:
        """Those of `files` that are not this one: links led to them."""
        return {str(Path(file).absolute()) for file in set(files) - {str(self.path)}}

    def dataset(self, path: str) -> Any:
        """A low-level dataset id."""
        if path not in self._datasets:
            if len(self._datasets) >= 2:  # an observation and its next observation
                del self._datasets[next(iter(self._datasets))]
            self._datasets[path] = h5d.open(self.root.id, encode(path))
        return self._datasets[path]

    def read(self, path: str, rows: tuple[int, int] | None, encoded: bool = False) -> Array:
        with translated_errors():
            dataset = self.dataset(path)
            if encoded:
                return read_encoded(dataset, rows or (0, dataset.shape[0]))
            return read_rows(dataset, rows)

    def read_at(self, path: str, extent: Extent, rows: tuple[int, int] | None) -> Array:
        """What `read` gives, without opening the dataset unless the file has been changed."""
        if self._file is None:
            with translated_errors():
                self._open()
        if self._descriptor is None:
            return self.read(path, rows)
        return read_extent(self._descriptor, extent, rows)

    def close(self) -> None:
        self._datasets.clear()
        self._descriptor = self._headers = None
        if self._file is not None:
            self._file.close()
            self._file = None
