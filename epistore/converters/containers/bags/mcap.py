"""MCAP files. The `mcap` package parses the records; the walk is ours, as it must tell where each one is."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from epistore.converters.containers.bags.base import ENTRY, Channel, Index, damaged
from epistore.converters.containers.bags.chunked import ChunkedFile, Records, parsing
from epistore.schemas.fields import Array

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_CHUNK = struct.Struct("<QQQII")  # first and last time, unpacked size, checksum, length of the compression
_MESSAGE_INDEX = struct.Struct("<HI")  # channel, bytes of its pairs of time and offset
_LONGEST_COMPRESSION = 64


class McapFile(ChunkedFile):
    def index(self) -> Index:
        with parsing():
            return _Walk(self).index()

    def message_at(self, block: Records, offset: int) -> memoryview:
        head = block[offset : offset + _RECORD.size]
        opcode, length = _RECORD.unpack(head) if len(head) == _RECORD.size else (0, 0)
        start, size = offset + _RECORD.size + _MESSAGE.size, length - _MESSAGE.size
        if opcode == Opcode.MESSAGE and size >= 0:
            message = block[start : start + size]
            if len(message) == size:
                return message
        raise damaged("its index names a message that is not there")


class _Walk:
    """One pass over a file. A chunk is opened only if the records outside it do not tell what it holds."""

    def __init__(self, file: McapFile) -> None:
        self._file, self._result = file, Index()
        self._schemas: dict[int, records.Schema] = {}
        self._channels: dict[int, records.Channel] = {}
        self._indexed: dict[int, list[Array]] = {}  # by block
        self._walked: list[tuple[int, int, int, int]] = []

    def index(self) -> Index:
        result, file = self._result, self._file
        result.is_cut = not self._take_records(0, len(MAGIC))
        if result.is_cut or not self._knows_indexed_channels():
            self._indexed = {}
        for block in range(1, len(file.blocks)):
            if block not in self._indexed:
                self._take_records(block, 0)
        parts = [np.array(self._walked, ENTRY), *(part for own in self._indexed.values() for part in own)]
        result.entries = np.concatenate(parts)
        for number, channel in self._channels.items():
            schema = self._schemas.get(channel.schema_id, records.Schema(0, b"", "", ""))
            result.channels[number] = Channel(
                channel.topic, schema.name, channel.message_encoding, schema.data, schema.encoding
            )
        return result

    def _knows_indexed_channels(self) -> bool:
        used = {int(part["channel"][0]) for own in self._indexed.values() for part in own}
        schemas = {channel.schema_id for channel in self._channels.values()} - {0}
        return used <= self._channels.keys() and schemas <= self._schemas.keys()

    def _take_records(self, block: int, start: int) -> bool:
        """Returns whether the footer was reached."""
        file = self._file
        for opcode, offset, length in self._records(block, start):
            body = offset + _RECORD.size
            if opcode == Opcode.MESSAGE:
                channel, _, time, _ = _MESSAGE.unpack(file.span(block, body, _MESSAGE.size))
                self._walked.append((channel, time, block, offset))
            elif opcode == Opcode.SCHEMA:
                schema = _parsed(records.Schema, file.span(block, body, length))
                self._schemas[schema.id] = schema
            elif opcode == Opcode.CHANNEL:
                described = _parsed(records.Channel, file.span(block, body, length))
                self._channels[described.id] = described
            elif opcode == Opcode.METADATA:
                metadata = _parsed(records.Metadata, file.span(block, body, length))
                self._result.metadata.setdefault(metadata.name, {}).update(metadata.metadata)
            elif opcode == Opcode.CHUNK and block == 0:
                self._take_chunk(body)
            elif opcode == Opcode.MESSAGE_INDEX and block == 0:
                self._take_message_index(file.span(block, body, length))
            elif opcode == Opcode.FOOTER:
                return True
        return False

    def _records(self, block: int, offset: int) -> Iterator[tuple[int, int, int]]:
        """The opcode, offset and length of each whole record, and of a chunk that the file ends in."""
        file, end = self._file, self._file.length(block)
        while offset + _RECORD.size <= end:
            opcode, length = _RECORD.unpack(file.span(block, offset, _RECORD.size))
            following = offset + _RECORD.size + length
            has_chunk_start = opcode == Opcode.CHUNK and end - offset > _CHUNK.size + _LONGEST_COMPRESSION
            if opcode == 0 or (following > end and not has_chunk_start):  # a crash may leave zeros
                break
            yield opcode, offset, length
            offset = following
        if block and offset != end and not file.blocks[block].is_cut:
            raise damaged(f"the chunk at byte {file.blocks[block].start:,} has a broken record")

    def _take_chunk(self, body: int) -> None:
        head = self._file.span(0, body, _CHUNK.size + _LONGEST_COMPRESSION)
        _, _, unpacked, checksum, name_length = _CHUNK.unpack_from(head)
        name_end = _CHUNK.size + name_length
        (size,) = struct.unpack_from("<Q", head, name_end)
        compression = bytes(head[_CHUNK.size : name_end]).decode()
        self._file.add_chunk(body + name_end + 8, size, unpacked, compression, checksum)

    def _take_message_index(self, body: memoryview) -> None:
        channel, size = _MESSAGE_INDEX.unpack_from(body)
        pairs = np.frombuffer(body, "<i8", size // 8, _MESSAGE_INDEX.size).reshape(-1, 2)
        if len(pairs):
            block = len(self._file.blocks) - 1
            entries = np.empty(len(pairs), ENTRY)
            entries["channel"], entries["block"] = channel, block
            entries["time"], entries["offset"] = pairs.T
            self._indexed.setdefault(block, []).append(entries)


def _parsed(record: Any, body: memoryview) -> Any:
    try:
        return record.read(ReadDataStream(io.BytesIO(body)))
    except McapError as error:
        raise damaged(f"a record cannot be read ({error!r})") from None
