"""What the codecs that encode each row by itself have in common."""

import math
import struct
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from epistore.schemas.errors import StoreError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Source
from epistore.store.arrays.chunks import ChunkWriter
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs.base import Codec
from epistore.store.files import Files
from epistore.store.memory import buffers, threads
from epistore.store.remote.location import Location

Bytes = bytes | memoryview
Decoder = Callable[[Bytes, int], None]
RowFiles = list[tuple[str, int]]  # for each chunk, the name and size of the file that holds its rows


class RowCodec(Codec):
    index_bytes: ClassVar[int]  # that a row takes in its chunk's index
    thread_bytes: ClassVar[float] = math.inf  # the size of a row from which it is worth handing to a thread

    @abstractmethod
    def encode(self, row: Any) -> bytes: ...

    @abstractmethod
    def decoder(self, batch: Array) -> Decoder:
        """A function that decodes one row straight into its place in `batch`, or raises ValueError."""

    def row_files(self, spec: ArraySpec, sizes: list[int]) -> RowFiles:
        return [(self.files(spec, chunk)[0], size) for chunk, size in enumerate(sizes)]

    def source_bytes(self, source: Source, name: str, start: int, stop: int) -> list[bytes]:
        """Rows as the source has encoded them. Only a codec that `copies_source` is asked."""
        raise NotImplementedError

    def copy(self, writer: ChunkWriter, source: Source, name: str, start: int, stop: int) -> None:
        writer.append_encoded(self.source_bytes(source, name, start, stop))

    def carry_over(self, writer: ChunkWriter, column: Column, start: int, stop: int) -> None:
        if isinstance(column, EncodedColumn):
            writer.append_encoded([bytes(row) for row in column.encoded(np.arange(start, stop))])
        else:
            super().carry_over(writer, column, start, stop)

    def stored_row_bytes(self, spec: ArraySpec, source: Source, name: str, samples: list[int]) -> float:
        sizes = []
        for row in samples:
            if self.copies_source:
                encoded = self.source_bytes(source, name, row, row + 1)[0]
            else:
                encoded = self.encode(np.ascontiguousarray(source.read([name], row, row + 1)[name])[0])
            sizes.append(len(encoded))
        return float(np.mean(sizes)) + self.index_bytes


class RowWriter(ChunkWriter):
    def __init__(self, codec: RowCodec, root: Location, spec: ArraySpec, chunk: int) -> None:
        super().__init__(root, spec, chunk, codec.files(spec, chunk)[0])
        self._codec = codec

    def _encode(self, rows: Array) -> None:
        self._write_each([self._codec.encode(row) for row in rows])


class EncodedColumn(Column):
    """Each row is read by its offset and decoded into its place."""

    def __init__(self, codec: RowCodec, files: Files, spec: ArraySpec, chunks: RowFiles) -> None:
        self._codec, self._files, self._spec, self._chunks = codec, files, spec, chunks

    @abstractmethod
    def encoded(self, rows: Ints) -> Iterator[Bytes]:
        """The stored bytes of each of some rows."""

    def take(self, rows: Ints) -> Array:
        return self.begin_take(rows)()

    def begin_take(self, rows: Ints) -> Callable[[], Array]:
        spec, flat = self._spec, rows.ravel()
        result = buffers.empty((len(flat), *spec.shape), spec.numpy_dtype)
        is_slow = spec.row_bytes >= self._codec.thread_bytes and len(flat) >= 8
        parts = threads.parts(len(flat), threads.decoders() if is_slow else 1)
        shares = [(flat[part], result[part], self.encoded(flat[part])) for part in parts]
        finish = threads.begin(lambda share: self._decode(*share), shares)

        def taken() -> Array:
            finish()
            return result.reshape(rows.shape + spec.shape)

        return taken

    def _decode(self, rows: Ints, result: Array, encoded: Iterator[Bytes]) -> Array:
        decode, place = self._codec.decoder(result), 0
        try:
            for data in encoded:
                decode(data, place)
                place += 1
        except (ValueError, RuntimeError, OverflowError, struct.error) as error:
            raise self._undecodable(int(rows[place]), error) from None
        return result

    def _undecodable(self, row: int, reason: object) -> StoreError:
        name, _ = self._chunks[row // self._spec.chunk_rows]
        return self._files.undecodable(name, row, reason, may_be_copied=self._codec.coding is not None)
