"""Reading rows that are compressed, or of any length, and opening any array."""

import math
import struct
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.columns import Column, FetchedColumn, RawColumn
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs import coders
from epistore.store.codecs.coders import Bytes
from epistore.store.codecs.frames import SmallFrames
from epistore.store.files import Files
from epistore.store.memory import buffers, readahead, threads
from epistore.store.memory.mapping import MappedFiles

_INDEX_ENTRY = struct.Struct("<QQ")

_WORTH_A_THREAD = {"jpeg": 1 << 14, "lz4": 1 << 17}  # bytes in a row


class EncodedColumn(Column):
    """Rows that are encoded one by one: each is read by its offset and decoded into its place."""

    def __init__(self, files: Files, spec: ArraySpec, chunks: list[tuple[str, int]]) -> None:
        self._files, self._spec, self._chunks = files, spec, chunks

    @abstractmethod
    def encoded(self, rows: Ints) -> Iterator[Bytes]:
        """The stored bytes of each of some rows."""

    def take(self, rows: Ints) -> Array:
        spec, flat = self._spec, rows.ravel()
        result = buffers.empty((len(flat), *spec.shape), spec.numpy_dtype)
        # Threads gain only where a row takes much longer to decode than to hand over.
        slow = spec.row_bytes >= _WORTH_A_THREAD.get(spec.encoding, math.inf) and len(flat) >= 8
        size = max(1, -(-len(flat) // (threads.decoders() if slow else 1)))
        parts = [(flat[n : n + size], result[n : n + size]) for n in range(0, len(flat), size)]
        threads.in_parallel(lambda work: self._decode(*work), [(*p, self.encoded(p[0])) for p in parts])
        return result.reshape(rows.shape + spec.shape)

    def _decode(self, rows: Ints, result: Array, encoded: Iterator[Bytes]) -> Array:
        spec, place, size = self._spec, 0, self._spec.row_bytes
        try:
            if spec.encoding == "text":
                for data in encoded:
                    result[place] = coders.decode_text(data)
                    place += 1
            else:
                decode, target = coders.decoder(spec.encoding, spec.shape), result.ravel().view(np.uint8).data
                for data in encoded:
                    decode(data, target[place * size : (place + 1) * size])
                    place += 1
        except (ValueError, RuntimeError, OverflowError, struct.error) as error:
            name = self._chunks[int(rows[place]) // spec.chunk_rows][0]
            raise self._files.damaged(name, f"cannot be decoded at row {rows[place]} ({error})") from None
        return result


class ShardColumn(EncodedColumn):
    """Random rows come from memory maps where the array fits in memory, which saves a copy of each."""

    @cached_property
    def _maps(self) -> MappedFiles | None:
        suits = self._files.can_map and self._chunks and MappedFiles.suits([size for _, size in self._chunks])
        return MappedFiles(self._files, self._chunks) if suits else None

    def slice(self, start: int, stop: int) -> Array:
        rows, spec = np.arange(start, stop), self._spec
        return self._decode(
            rows, buffers.empty((len(rows), *spec.shape), spec.numpy_dtype), self._read(rows, False)
        )

    @cached_property
    def _small(self) -> SmallFrames | None:
        spec, maps = self._spec, self._maps
        if (
            not maps
            or (spec.encoding, spec.dtype) != ("lz4", "uint8")
            or not SmallFrames.suits(maps, spec.row_bytes)
        ):
            return None
        return SmallFrames(maps, spec.rows, spec.row_bytes, partial(_locate, maps, spec.chunk_rows))

    def take(self, rows: Ints) -> Array:
        if (maps := self._maps) and rows.size > 1 and readahead.is_due():
            readahead.of_map(maps.bytes, *_locate(maps, self._spec.chunk_rows, rows.ravel()))
        frames = self._small.take(rows.ravel()) if self._small and rows.size >= 8 else None
        return super().take(rows) if frames is None else frames.reshape(rows.shape + self._spec.shape)

    def encoded(self, rows: Ints) -> Iterator[Bytes]:
        if (maps := self._maps) is None:
            return self._read(rows)
        starts, lengths = _locate(maps, self._spec.chunk_rows, rows)
        return map(maps.bytes.data.__getitem__, map(slice, starts.tolist(), (starts + lengths).tolist()))

    def _read(self, rows: Ints, again: bool = True) -> Iterator[bytes]:
        # Reading a row's 16 bytes of the index is as quick as a cache of indices, and needs no memory.
        per_shard, entry, numbers = self._spec.chunk_rows, _INDEX_ENTRY.size, rows.tolist()
        chunks = [self._chunks[row // per_shard] for row in numbers]
        places = [
            (name, size, size - 4 - entry * (per_shard - row % per_shard), entry)
            for (name, size), row in zip(chunks, numbers, strict=True)
        ]
        entries = map(_INDEX_ENTRY.unpack, self._files.spans(places, again))
        # What a damaged index points at stays within its shard, and fails to decode.
        spans = [
            (name, size, min(at, size), max(0, min(length, size - at)))
            for (name, size), (at, length) in zip(chunks, entries, strict=True)
        ]
        return self._files.spans(spans, again)


def _locate(maps: MappedFiles, shard_rows: int, rows: Ints) -> tuple[Ints, Ints]:
    """The starts and lengths of rows in their mapped shards."""
    shards, places = np.divmod(rows, shard_rows)
    maps.need(shards)
    starts, sizes, entry = maps.starts.take(shards), maps.sizes.take(shards), _INDEX_ENTRY.size
    entries = starts + sizes - 4 - entry * (shard_rows - places)
    offsets, lengths = maps.bytes.take(entries[:, None] + np.arange(entry)).view("<i8").T
    # What a damaged index points at stays within its shard, and fails to decode.
    firsts = np.minimum(np.maximum(offsets, 0), sizes)
    return starts + firsts, np.minimum(np.maximum(lengths, 0), sizes - firsts)


class BlobColumn(EncodedColumn):
    def __init__(self, files: Files, spec: ArraySpec, chunks: list[tuple[str, int]]) -> None:
        super().__init__(files, spec, chunks)
        self._index = open_column(files, spec.index, [])

    def slice(self, start: int, stop: int) -> Array:
        return self._decode(
            np.arange(start, stop), self._spec.empty(stop - start), self.encoded_slice(start, stop)
        )

    def encoded(self, rows: Ints) -> Iterator[bytes]:
        return self._read(rows, self._index.take(rows), True)

    def encoded_slice(self, start: int, stop: int) -> Iterator[bytes]:
        return self._read(np.arange(start, stop), self._index.slice(start, stop), False)

    def _read(self, rows: Ints, index: Ints, again: bool) -> Iterator[bytes]:
        spans = []
        for row, (block, offset, length) in zip(rows.tolist(), index.tolist(), strict=True):
            name, size = self._chunks[row // self._spec.chunk_rows]
            if block != row // self._spec.chunk_rows or not 0 <= offset <= offset + length <= size:
                raise self._files.damaged(
                    name, f"cannot be decoded at row {row} (the index points outside it)"
                )
            spans.append((name, size, offset, length))
        return self._files.spans(spans, again)


class CompressedColumn(Column):
    """Rows in pages, each of which is one row of a shard. A batch decodes each of its pages once."""

    def __init__(self, files: Files, spec: ArraySpec, chunks: list[tuple[str, int]]) -> None:
        self._size, self._shape = spec.page_rows, spec.shape
        counts = {"rows": -(-spec.rows // self._size), "chunk_rows": spec.chunk_rows // self._size}
        self._pages = ShardColumn(files, replace(spec, shape=(self._size, *spec.shape), **counts), chunks)

    def take(self, rows: Ints) -> Array:
        pages, places = np.unique(rows // self._size, return_inverse=True)
        decoded = self._pages.take(pages).reshape(-1, *self._shape)
        return decoded.take(places.reshape(rows.shape) * self._size + rows % self._size, 0)

    def slice(self, start: int, stop: int) -> Array:
        decoded = self._pages.slice(start // self._size, -(-stop // self._size)).reshape(-1, *self._shape)
        return decoded[start % self._size :][: stop - start]


def open_column(files: Files, spec: ArraySpec, sizes: list[int]) -> Column:
    """`sizes` are those of its chunk files, which an uncompressed array does not need."""
    if spec.encoding == "raw":
        return RawColumn(files, spec) if files.can_map or not spec.chunks else FetchedColumn(files, spec)
    kind = BlobColumn if spec.is_blob else CompressedColumn if spec.encoding == "zstd" else ShardColumn
    return kind(files, spec, [(spec.file(chunk), size) for chunk, size in enumerate(sizes)])
