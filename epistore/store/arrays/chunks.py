"""Writing one chunk of one array, a few rows at a time."""

import hashlib
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
import xxhash

from epistore.schemas.fields import Array
from epistore.store import atomic
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs import coders
from epistore.store.remote.location import Location

_ABSENT = np.iinfo(np.uint64).max  # how a shard's index marks rows past the array's end


class Written(NamedTuple):
    """A finished chunk, with the size and checksum of each of its files."""

    spec: ArraySpec
    chunk: int
    files: list[tuple[int, int]]

    def entries(self) -> list[tuple[str, int, int]]:
        return [(name, *file) for name, file in zip(self.spec.files(self.chunk), self.files, strict=True)]


class ChunkWriter:
    """Encodes, writes and checksums rows as they come, so memory does not depend on the chunk's size."""

    def __init__(self, root: Location, spec: ArraySpec, chunk: int, jpeg: coders.Jpeg | None = None) -> None:
        self._root, self._spec, self._chunk = root, spec, chunk
        self._path, self._rest = atomic.draft(root, spec.file(chunk)), spec.empty(0)
        self._discard = weakref.finalize(self, self._path.unlink, missing_ok=True)
        self._hash, self._size = xxhash.xxh3_64(), 0
        self._encode = (
            None if spec.encoding == "raw" else coders.encoder(spec.encoding, spec.numpy_dtype, jpeg)
        )
        self._lengths: list[int] = []
        self.rows = 0

    def append(self, rows: Array) -> None:
        spec = self._spec
        if rows.shape[1:] != spec.shape or rows.dtype.name != spec.numpy_dtype.name:
            raise ValueError(
                f"{spec.path} holds {spec.dtype} {spec.shape}, not {rows.dtype} {rows.shape[1:]}"
            )
        rows = np.ascontiguousarray(rows, spec.numpy_dtype)
        if self._encode is None:
            self._write(rows.reshape(-1).view(np.uint8).data)
            self.rows += len(rows)
        elif spec.encoding == "zstd":
            self._append_pages(rows)
            self.rows += len(rows)
        else:
            self.append_encoded([self._encode(row) for row in rows])

    def _append_pages(self, rows: Array) -> None:
        assert self._encode is not None
        rows, size = np.concatenate([self._rest, rows]) if len(self._rest) else rows, self._spec.page_rows
        pages = [self._encode(rows[start : start + size]) for start in range(0, len(rows) - size + 1, size)]
        self._lengths += map(len, pages)
        self._write(b"".join(pages))
        self._rest = rows[len(pages) * size :].copy()

    def append_encoded(self, encoded: Sequence[bytes]) -> None:
        self._lengths += map(len, encoded)
        self._write(b"".join(encoded))
        self.rows += len(encoded)

    def close(self, spec: ArraySpec | None = None) -> Written:
        """Completes the chunk. `spec` replaces the first one where the row count was not known before."""
        spec = spec or self._spec
        start, stop = spec.chunk_range(self._chunk)
        if self.rows != stop - start:
            raise ValueError(f"chunk {self._chunk} of {spec.path} got {self.rows} rows, not {stop - start}")
        if spec.encoding == "zstd":
            self._append_pages(np.zeros((-self.rows % spec.page_rows, *spec.shape), spec.numpy_dtype))
        lengths = np.array(self._lengths, np.int64)
        offsets = lengths.cumsum() - lengths
        others: list[tuple[int, int]] = []
        if spec.encoding == "raw":
            self._write(bytes((spec.chunk_rows - self.rows) * spec.row_bytes))
        elif not spec.is_blob:
            index = np.full((spec.chunk_rows // spec.page_rows, 2), _ABSENT, "<u8")
            index[: len(lengths), 0], index[: len(lengths), 1] = offsets, lengths
            data = index.tobytes()
            self._write(data + google_crc32c.value(data).to_bytes(4, "little"))
        else:
            self._write(b"" if self._size else b"\0")  # Zarr has no empty chunk
            entries = ChunkWriter(self._root, spec.index, self._chunk)
            entries.append(np.stack([np.full(self.rows, self._chunk), offsets, lengths], 1))
            others = entries.close().files
        atomic.place(self._path, self._root, spec.file(self._chunk))
        self._discard.detach()
        return Written(spec, self._chunk, [(self._size, self._hash.intdigest()), *others])

    def _write(self, data: bytes | memoryview) -> None:
        # Opened for each write, since a task may have more fields than the process may have open files.
        if len(data):
            with self._path.open("ab") as file:
                file.write(data)
            self._hash.update(data)
            self._size += len(data)


def write_chunk(root: Location, spec: ArraySpec, chunk: int, rows: Callable[[int, int], Array]) -> Written:
    """A chunk whose rows are computed on the way."""
    writer, (first, end) = ChunkWriter(root, spec, chunk), spec.chunk_range(chunk)
    for start in range(first, end, 1 << 16):
        writer.append(rows(start, min(start + (1 << 16), end)))
    return writer.close()


def intact(root: Path, chunks: Sequence[Written]) -> bool:
    """Whether their files are as they were written, which a crash may have undone."""
    for name, size, checksum in (entry for chunk in chunks for entry in chunk.entries()):
        if not (root / name).is_file() or (root / name).stat().st_size != size:
            return False
        with (root / name).open("rb") as file:
            if hashlib.file_digest(file, xxhash.xxh3_64).digest() != checksum.to_bytes(8):
                return False
    return True
