"""Rows of any length, as a Zarr group: an array of bytes for each chunk, and an index of the rows."""

from collections.abc import Iterator

import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.schemas.manifest import Encoding
from epistore.store.arrays.chunks import ChunkWriter, StoredFile
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec, Node, array_node, group_node
from epistore.store.codecs.raw import RAW
from epistore.store.codecs.rows import EncodedColumn, RowCodec, RowFiles, RowWriter
from epistore.store.files import Files
from epistore.store.remote.location import Location


class BlobCodec(RowCodec):
    index_bytes = 24

    def file_count(self, spec: ArraySpec) -> int:
        return 3 + 3 * spec.chunks

    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter:
        return _BlobWriter(self, root, spec, chunk)

    def nodes(self, spec: ArraySpec, first_file: int, sizes: list[int]) -> dict[str, Node]:
        return block_nodes(spec, first_file, sizes, _index(spec))

    def parse(self, path: str, node: Node) -> ArraySpec:
        return parse_blocks(path, node, self.name)

    def files(self, spec: ArraySpec, chunk: int) -> list[str]:
        return [block_file(spec, chunk), _index(spec).file(chunk)]

    def column(self, files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
        return BlobColumn(self, files, spec, self.row_files(spec, sizes))


def block_file(spec: ArraySpec, chunk: int) -> str:
    return f"{spec.path}/blocks/{chunk}/c.0"


def block_nodes(spec: ArraySpec, first_file: int, sizes: list[int], *beside: ArraySpec) -> dict[str, Node]:
    """A group with an array of bytes for each chunk, and maybe other arrays `beside` them."""
    own = {"encoding": spec.encoding, "first_file": first_file}
    layout = {"dtype": spec.dtype, "shape": [spec.rows, *spec.shape], "block_rows": spec.chunk_rows}
    blocks = [RAW.spec(f"{spec.path}/blocks/{n}", "uint8", (), size, size) for n, size in enumerate(sizes)]
    groups = {spec.path: group_node({"epistore": own | layout}), f"{spec.path}/blocks": group_node()}
    return groups | {array.path: array_node(array) for array in (*beside, *blocks)}


def parse_blocks(path: str, node: Node, encoding: Encoding) -> ArraySpec:
    own = node["attributes"]["epistore"]
    return ArraySpec.parsed(path, own["dtype"], own["shape"], own["block_rows"], encoding)


def _index(spec: ArraySpec) -> ArraySpec:
    """The block, offset and length of each row."""
    return RAW.spec(f"{spec.path}/index", "int64", (3,), spec.rows, spec.chunk_rows)


class _BlobWriter(RowWriter):
    def _finish(self) -> list[StoredFile]:
        if not self._size:
            self._write(b"\0")  # Zarr has no empty chunk
        index = RAW.writer(self._root, _index(self.spec), self._chunk)
        index.append(np.column_stack([np.full(self.rows, self._chunk), self._spans()]))
        return index.close().files


class BlobColumn(EncodedColumn):
    def __init__(self, codec: RowCodec, files: Files, spec: ArraySpec, chunks: RowFiles) -> None:
        super().__init__(codec, files, spec, chunks)
        self._index = RAW.column(files, _index(spec), [])

    def slice(self, start: int, stop: int) -> Array:
        rows = np.arange(start, stop)
        return self._decode(rows, self._spec.empty(len(rows)), self.encoded_slice(start, stop))

    def encoded(self, rows: Ints) -> Iterator[bytes]:
        return self._read(rows, self._index.take(rows), again=True)

    def encoded_slice(self, start: int, stop: int) -> Iterator[bytes]:
        return self._read(np.arange(start, stop), self._index.slice(start, stop), again=False)

    def _read(self, rows: Ints, index: Ints, again: bool) -> Iterator[bytes]:
        spans = []
        for row, (block, offset, length) in zip(rows.tolist(), index.tolist(), strict=True):
            name, size = self._chunks[row // self._spec.chunk_rows]
            if block != row // self._spec.chunk_rows or not 0 <= offset <= offset + length <= size:
                raise self._undecodable(row, "the index points outside it")
            spans.append((name, size, offset, length))
        return self._files.spans(spans, again)
