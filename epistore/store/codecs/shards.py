"""Zarr shards: inner chunks that Blosc has compressed, and their index at the end."""

import struct
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar

import google_crc32c
import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.chunks import ChunkWriter, StoredFile
from epistore.store.arrays.spec import LITTLE_ENDIAN, ArraySpec, Node
from epistore.store.codecs import blosc
from epistore.store.codecs.rows import Bytes, Decoder, EncodedColumn, RowCodec, RowWriter
from epistore.store.memory import buffers, readahead
from epistore.store.memory.mapping import MappedFiles
from epistore.store.remote.location import Location

_INDEX_ENTRY = struct.Struct("<QQ")
_ABSENT = np.iinfo(np.uint64).max  # how the index marks inner chunks past the array's end


class ShardCodec(RowCodec):
    """Its `name` is also that of Blosc's compressor."""

    level: ClassVar[int]
    index_bytes = _INDEX_ENTRY.size

    def encode(self, row: Array) -> bytes:
        return bytes(blosc.library().compress(row, self.name.encode(), self.level, int(row.itemsize > 1)))

    def decoder(self, batch: Array) -> Decoder:
        return blosc.decoder(batch)

    def writer(self, root: Location, spec: ArraySpec, chunk: int) -> ChunkWriter:
        return ShardWriter(self, root, spec, chunk)

    def zarr_codec(self, spec: ArraySpec) -> Node:
        item = spec.numpy_dtype.itemsize
        shuffle = "shuffle" if item > 1 else "noshuffle"
        settings = {
            "cname": self.name,
            "clevel": self.level,
            "shuffle": shuffle,
            "typesize": item,
            "blocksize": 0,
        }
        sharding = {
            "chunk_shape": spec.chunk_shape(spec.page_rows),
            "codecs": [LITTLE_ENDIAN, {"name": "blosc", "configuration": settings}],
            "index_codecs": [LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        return {"name": "sharding_indexed", "configuration": sharding}


class ShardWriter(RowWriter):
    def _finish(self) -> list[StoredFile]:
        spans = self._spans()
        index = np.full((self.spec.chunk_rows // self.spec.page_rows, 2), _ABSENT, "<u8")
        index[: len(spans)] = spans
        data = index.tobytes()
        self._write(data + google_crc32c.value(data).to_bytes(4, "little"))
        return []


class ShardColumn(EncodedColumn):
    """Random rows come from memory maps where the array fits in memory, which saves a copy of each."""

    @cached_property
    def _maps(self) -> MappedFiles | None:
        suits = self._files.can_map and self._chunks and MappedFiles.suits([size for _, size in self._chunks])
        return MappedFiles(self._files, self._chunks) if suits else None

    def slice(self, start: int, stop: int) -> Array:
        rows, spec = np.arange(start, stop), self._spec
        result = buffers.empty((len(rows), *spec.shape), spec.numpy_dtype)
        return self._decode(rows, result, self._read(rows, again=False))

    def begin_take(self, rows: Ints) -> Callable[[], Array]:
        if self._maps and rows.size > 1 and readahead.is_due():
            readahead.of_map(self._maps.bytes, *locate(self._maps, self._spec.chunk_rows, rows.ravel()))
        return self._begin_decoding(rows)

    def _begin_decoding(self, rows: Ints) -> Callable[[], Array]:
        return super().begin_take(rows)

    def encoded(self, rows: Ints) -> Iterator[Bytes]:
        if (maps := self._maps) is None:
            return self._read(rows)
        starts, lengths = locate(maps, self._spec.chunk_rows, rows)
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


def locate(maps: MappedFiles, shard_rows: int, rows: Ints) -> tuple[Ints, Ints]:
    """The starts and lengths of rows in their mapped shards."""
    shards, places = np.divmod(rows, shard_rows)
    maps.need(shards)
    starts, sizes, entry = maps.starts.take(shards), maps.sizes.take(shards), _INDEX_ENTRY.size
    entries = starts + sizes - 4 - entry * (shard_rows - places)
    offsets, lengths = maps.bytes.take(entries[:, None] + np.arange(entry)).view("<i8").T
    # What a damaged index points at stays within its shard, and fails to decode.
    firsts = np.minimum(np.maximum(offsets, 0), sizes)
    return starts + firsts, np.minimum(np.maximum(lengths, 0), sizes - firsts)
