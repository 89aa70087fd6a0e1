"""Numbers under --compress: pages of rows, each of which is one inner chunk of a shard."""

import msgspec
import numpy as np
from msgspec.structs import replace

from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Source
from epistore.store.arrays.chunks import ChunkWriter, StoredFile
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec, Node
from epistore.store.codecs.shards import ShardCodec, ShardColumn, ShardWriter
from epistore.store.files import Files
from epistore.store.remote.location import Location

PAGE_BYTES = 16 << 10


class Zstd(ShardCodec):
    name = "zstd"
    level = 3

    def stored_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        spans = [(row, min(row + spec.page_rows, spec.rows)) for row in samples]
        pages = [np.ascontiguousarray(source.read([name], *span)[name]) for span in spans]
        return sum(len(self.encode(page)) + self.index_bytes for page in pages) / sum(map(len, pages))

    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter:
        return _PageWriter(self, root, spec, chunk)

    def with_settings(self, spec: ArraySpec, node: Node) -> ArraySpec:
        page_rows = node["codecs"][0]["configuration"]["chunk_shape"][0]
        return replace(spec, page_rows=msgspec.convert(page_rows, int))

    def column(self, files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
        size = spec.page_rows
        pages = replace(
            spec, shape=(size, *spec.shape), rows=-(-spec.rows // size), chunk_rows=spec.chunk_rows // size
        )
        return _PageColumn(ShardColumn(self, files, pages, self.row_files(spec, sizes)), spec)


def compressed(specs: list[ArraySpec], chosen: list[bool]) -> list[ArraySpec]:
    """Arrays that are written together, the chosen ones in pages. All their chunks end at a page's end."""
    specs = [
        _paged(spec) if own and spec.row_bytes else spec for spec, own in zip(specs, chosen, strict=True)
    ]
    largest = max(spec.page_rows for spec in specs)
    chunk_rows = -(-specs[0].chunk_rows // largest) * largest
    return [replace(spec, chunk_rows=chunk_rows) for spec in specs]


def _paged(spec: ArraySpec) -> ArraySpec:
    """A page's rows are a power of two, and no more than the array has."""
    most = max(1, min(spec.rows, PAGE_BYTES // spec.row_bytes))
    return replace(spec, encoding=Zstd.name, page_rows=1 << (most.bit_length() - 1))


class _PageWriter(ShardWriter):
    def __init__(self, codec: Zstd, root: Location, spec: ArraySpec, chunk: int) -> None:
        super().__init__(codec, root, spec, chunk)
        self._rest = spec.empty(0)  # rows that do not fill a page yet

    def _encode(self, rows: Array) -> None:
        if len(self._rest):
            rows = np.concatenate([self._rest, rows])
        count, size = len(rows) // self.spec.page_rows, self.spec.page_rows
        super()._encode(rows[: count * size].reshape(count, size, *self.spec.shape))
        self._rest = rows[count * size :].copy()

    def _finish(self) -> list[StoredFile]:
        self._encode(np.zeros((-self.rows % self.spec.page_rows, *self.spec.shape), self.spec.numpy_dtype))
        return super()._finish()


class _PageColumn(Column):
    """A batch decodes each of its pages once."""

    def __init__(self, pages: Column, spec: ArraySpec) -> None:
        self._pages, self._size, self._shape = pages, spec.page_rows, spec.shape

    def take(self, rows: Ints) -> Array:
        pages, places = np.unique(rows // self._size, return_inverse=True)
        decoded = self._pages.take(pages).reshape(-1, *self._shape)
        return decoded.take(places.reshape(rows.shape) * self._size + rows % self._size, 0)

    def slice(self, start: int, stop: int) -> Array:
        decoded = self._pages.slice(start // self._size, -(-stop // self._size)).reshape(-1, *self._shape)
        return decoded[start % self._size :][: stop - start]
