"""ROS 1 bags. `rosbags` refuses those that a crash left without an index, so the walk is ours."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from epistore.converters.containers.bags.base import ENTRY, Channel, Index, damaged
from epistore.converters.containers.bags.chunked import ChunkedFile, Records, parsing
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(2, 8))
_SECOND = 10**9


class _Record(NamedTuple):
    fields: dict[bytes, bytes]
    offset: int
    body: int  # where its data starts
    size: int

    def number(self, name: bytes) -> int:
        return int.from_bytes(self.fields[name], "little")


class Ros1File(ChunkedFile):
    def index(self) -> Index:
        with parsing():
            return _Walk(self).index()

    def message_at(self, block: Records, offset: int) -> memoryview:
        place = offset + 4 + int.from_bytes(block[offset : offset + 4], "little")
        size = int.from_bytes(block[place : place + 4], "little")
        message = block[place + 4 : place + 4 + size]
        if len(message) < size:
            raise damaged("its index names a message that is not there")
        return message

    def length_at(self, block: int, offset: int) -> int:
        return int.from_bytes(self.span(block, offset, 4), "little")


class _Walk:
    """One pass over a file. Chunks are opened only if the file was not finished."""

    def __init__(self, file: Ros1File) -> None:
        self._file, self._result = file, Index()
        self._indexed: list[Array] = []
        self._walked: list[tuple[int, int, int, int]] = []
        self._declared_chunks: int | None = None
        self._listed_chunks = 0

    def index(self) -> Index:
        result = self._result
        self._take_records(0, len(MAGIC))
        result.is_cut = self._listed_chunks != self._declared_chunks
        if result.is_cut:
            self._indexed = []
            for block in range(1, len(self._file.blocks)):
                self._take_records(block, 0)
        result.entries = np.concatenate([np.array(self._walked, ENTRY), *self._indexed])
        return result

    def _take_records(self, block: int, start: int) -> None:
        for record in self._records(block, start):
            op = record.fields[b"op"]
            if op == _MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", record.fields[b"time"])
                time = seconds * _SECOND + nanoseconds
                self._walked.append((record.number(b"conn"), time, block, record.offset))
            elif op == _CONNECTION:
                self._take_connection(record, _fields(self._file.span(block, record.body, record.size)))
            elif op == _CHUNK and block == 0:
                compression = record.fields[b"compression"].decode().removeprefix("none")
                self._file.add_chunk(record.body, record.size, record.number(b"size"), compression)
            elif op == _INDEX and block == 0:
                self._take_index(record)
            elif op == _CHUNK_INFO:
                self._listed_chunks += 1
            elif op == _BAG_HEADER:
                self._take_header(record)

    def _records(self, block: int, offset: int) -> Iterator[_Record]:
        """Each whole record, and a chunk that the file ends in."""
        file, end = self._file, self._file.length(block)
        while offset + 8 <= end:
            header_size = file.length_at(block, offset)
            body = offset + 8 + header_size
            if header_size == 0 or body > end:  # a crash may leave zeros
                break
            fields = _fields(file.span(block, offset + 4, header_size))
            size = file.length_at(block, body - 4)
            if b"op" not in fields or (body + size > end and fields[b"op"] != _CHUNK):
                break
            yield _Record(fields, offset, body, size)
            offset = body + size
        if block and offset != end and not file.blocks[block].is_cut:
            raise damaged(f"the chunk at byte {file.blocks[block].start:,} has a broken record")

    def _take_header(self, record: _Record) -> None:
        if record.fields.get(b"encryptor"):
            raise DataError("the bag is encrypted.", "Decrypt it with `rosbag decrypt`.")
        if record.number(b"index_pos"):  # the recorder sets it last
            self._declared_chunks = record.number(b"chunk_count")

    def _take_connection(self, record: _Record, about: dict[bytes, bytes]) -> None:
        topic = record.fields[b"topic"].decode()
        channel = Channel(topic, about[b"type"].decode(), "ros1", about[b"message_definition"], "ros1msg")
        self._result.channels[record.number(b"conn")] = channel

    def _take_index(self, record: _Record) -> None:
        rows = np.frombuffer(self._file.span(0, record.body, record.size), "<u4").reshape(-1, 3)
        seconds, nanoseconds, offsets = rows.T.astype(np.int64)
        entries = np.empty(len(rows), ENTRY)
        entries["channel"], entries["block"] = record.number(b"conn"), len(self._file.blocks) - 1
        entries["time"], entries["offset"] = seconds * _SECOND + nanoseconds, offsets
        self._indexed.append(entries)


def _fields(header: memoryview) -> dict[bytes, bytes]:
    """Each field is its length, then `name=value`."""
    fields, offset = {}, 0
    while offset < len(header):
        end = offset + 4 + int.from_bytes(header[offset : offset + 4], "little")
        name, equals, value = bytes(header[offset + 4 : end]).partition(b"=")
        if not equals:
            break
        fields[name], offset = value, end
    return fields
