"""Writing one chunk of one array, a few rows at a time."""

import hashlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.spec import ArraySpec
from epistore.store.remote.location import Location
from epistore.store.writing import atomic

_BLOCK_ROWS = 1 << 16


class StoredFile(NamedTuple):
    name: str
    size: int
    checksum: int


class Written(NamedTuple):
    """A finished chunk. The first of its files holds its rows."""

    spec: ArraySpec
    chunk: int
    files: list[StoredFile]


class ChunkWriter(ABC):
    """Encodes, writes and checksums rows as they come, so memory does not depend on the chunk's size.

    Where the number of rows is not known at first, `spec` may be replaced before `close`.
    """

    def __init__(self, root: Location, spec: ArraySpec, chunk: int, name: str) -> None:
        self._root, self.spec, self._chunk, self._name = root, spec, chunk, name
        self._path = atomic.draft(root, name)
        self._discard = weakref.finalize(self, self._path.unlink, missing_ok=True)
        self._hash, self._size = xxhash.xxh3_64(), 0
        self._lengths: list[int] = []
        self.rows = 0

    @abstractmethod
    def _encode(self, rows: Array) -> None:
        """Writes contiguous rows."""

    @abstractmethod
    def _finish(self) -> list[StoredFile]:
        """Writes what follows the rows, and returns any files that it made beside this one."""

    def append(self, rows: Array) -> None:
        spec = self.spec
        if rows.shape[1:] != spec.shape or rows.dtype.name != spec.numpy_dtype.name:
            raise ValueError(
                f"{spec.path} holds {spec.dtype} {spec.shape}, not {rows.dtype} {rows.shape[1:]}"
            )
        self._encode(np.ascontiguousarray(rows, spec.numpy_dtype))
        self.rows += len(rows)

    def append_encoded(self, rows: Sequence[bytes]) -> None:
        self._write_each(rows)
        self.rows += len(rows)

    def fill(self, rows: Callable[[int, int], Array]) -> Written:
        """Writes the whole chunk, from a function of its rows' start and stop."""
        first, end = self.spec.chunk_range(self._chunk)
        for start in range(first, end, _BLOCK_ROWS):
            self.append(rows(start, min(start + _BLOCK_ROWS, end)))
        return self.close()

    def close(self) -> Written:
        start, stop = self.spec.chunk_range(self._chunk)
        if self.rows != stop - start:
            raise ValueError(f"{self._name} got {self.rows} rows, not {stop - start}")
        others = self._finish()
        atomic.place(self._path, self._root, self._name)
        self._discard.detach()
        own = StoredFile(self._name, self._size, self._hash.intdigest())
        return Written(self.spec, self._chunk, [own, *others])

    def _write_each(self, pieces: Sequence[bytes]) -> None:
        self._lengths += map(len, pieces)
        self._write(b"".join(pieces))

    def _spans(self) -> Ints:
        """[pieces, 2]: the offset and length of all that `_write_each` was given."""
        lengths = np.array(self._lengths, np.int64)
        return np.column_stack([lengths.cumsum() - lengths, lengths])

    def _write(self, data: bytes | memoryview) -> None:
        # Opened for each write, since a task may have more fields than the process may have open files.
        if len(data):
            with self._path.open("ab") as file:
                file.write(data)
            self._hash.update(data)
            self._size += len(data)


def intact(root: Path, chunks: Sequence[Written]) -> bool:
    """Whether their files are as they were written, which a crash may have undone."""
    for name, size, checksum in (file for chunk in chunks for file in chunk.files):
        if not (root / name).is_file() or (root / name).stat().st_size != size:
            return False
        with (root / name).open("rb") as stream:
            if hashlib.file_digest(stream, xxhash.xxh3_64).digest() != checksum.to_bytes(8):
                return False
    return True
