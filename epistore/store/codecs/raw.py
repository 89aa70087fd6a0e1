"""Uncompressed chunks, which can be memory-mapped."""

import numpy as np

from epistore.schemas.fields import Array
from epistore.schemas.source import Source
from epistore.store.arrays.chunks import ChunkWriter, StoredFile
from epistore.store.arrays.columns import Column, FetchedColumn, RawColumn
from epistore.store.arrays.spec import ArraySpec, even_chunk_rows
from epistore.store.codecs.base import Codec
from epistore.store.files import Files
from epistore.store.remote.location import Location


class Raw(Codec):
    name = "raw"

    def chunk_rows(self, rows: int, row_bytes: int) -> int:
        return even_chunk_rows(rows, row_bytes)

    def stored_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        return spec.row_bytes

    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter:
        return _RawWriter(root, spec, chunk, spec.file(chunk))

    def column(self, files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
        return RawColumn(files, spec) if files.can_map or not spec.chunks else FetchedColumn(files, spec)


class _RawWriter(ChunkWriter):
    def _encode(self, rows: Array) -> None:
        self._write(rows.reshape(-1).view(np.uint8).data)

    def _finish(self) -> list[StoredFile]:
        self._write(bytes((self.spec.chunk_rows - self.rows) * self.spec.row_bytes))
        return []


RAW = Raw()
