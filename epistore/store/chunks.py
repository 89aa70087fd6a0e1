"""Writing one chunk of one array, a few rows at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
import xxhash

from epistore.schemas.fields import Array
from epistore.store import codecs
from epistore.store.arrays import ArraySpec

_ABSENT = np.iinfo(np.uint64).max  # how a shard's index marks rows past the array's end


class Written(NamedTuple):
    """A finished chunk, with the size and checksum of each of its files."""

    spec: ArraySpec
    chunk: int
    files: list[tuple[int, int]]


class ChunkWriter:
    """Encodes, writes and checksums rows as they come, so memory does not depend on the chunk's size."""

    def __init__(self, root: Path, spec: ArraySpec, chunk: int, jpeg: codecs.Jpeg | None = None) -> None:
        self._root, self._spec, self._chunk = root, spec, chunk
        self._path = root / spec.file(chunk)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(b"")
        self._hash, self._size = xxhash.xxh3_64(), 0
        self._encode = (
            None if spec.encoding == "raw" else codecs.encoder(spec.encoding, spec.numpy_dtype, jpeg)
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
        else:
            self.append_encoded([self._encode(row) for row in rows])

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
        lengths = np.array(self._lengths, np.int64)
        offsets = lengths.cumsum() - lengths
        others: list[tuple[int, int]] = []
        if spec.encoding == "raw":
            self._write(bytes((spec.chunk_rows - self.rows) * spec.row_bytes))
        elif spec.encoding == "lz4":
            index = np.full((spec.chunk_rows, 2), _ABSENT, "<u8")
            index[: self.rows, 0], index[: self.rows, 1] = offsets, lengths
            data = index.tobytes()
            self._write(data + google_crc32c.value(data).to_bytes(4, "little"))
        else:
            self._write(b"" if self._size else b"\0")  # Zarr has no empty chunk
            entries = ChunkWriter(self._root, spec.index, self._chunk)
            entries.append(np.stack([np.full(self.rows, self._chunk), offsets, lengths], 1))
            others = entries.close().files
        return Written(spec, self._chunk, [(self._size, self._hash.intdigest()), *others])

    def _write(self, data: bytes | memoryview) -> None:
        # Opened for each write, since a task may have more fields than the process may have open files.
        if len(data):
            with self._path.open("ab") as file:
                file.write(data)
            self._hash.update(data)
            self._size += len(data)
