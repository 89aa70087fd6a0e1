"""A chunk's file: its packets end to end, then its index, then the length of the index."""

import zlib
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from epistore.schemas.fields import Ints
from epistore.schemas.packets import Stream
from epistore.store.files import Files

_FOOTER_BYTES = 8
_MOST_INDEX_BYTES = 1 << 28  # once decompressed


class _Document(msgspec.Struct):
    """The index as JSON. Numbers that rise steadily are differences, which compress to almost nothing."""

    streams: list[Stream]
    stream: list[int]
    length: list[int]
    checksum: list[int]
    shown_step: list[int]
    packet_step: list[int]
    lead: list[int]


@dataclass(frozen=True)
class ChunkIndex:
    """Row r is the frame of packet `packet[r]`, for a decoder that is fed the packets from `key[r]` on."""

    streams: list[Stream]
    # For each packet, in the order of the file:
    stream: Ints  # its place in `streams`
    offset: Ints
    length: Ints
    checksum: Ints  # CRC-32
    shown: Ints
    # For each row:
    key: Ints
    packet: Ints

    def to_bytes(self) -> bytes:
        """All that follows the packets."""
        document = _Document(
            streams=self.streams,
            stream=self.stream.tolist(),
            length=self.length.tolist(),
            checksum=self.checksum.tolist(),
            shown_step=np.diff(self.shown, prepend=0).tolist(),
            packet_step=np.diff(self.packet, prepend=0).tolist(),
            lead=(self.packet - self.key).tolist(),
        )
        data = zlib.compress(msgspec.json.encode(document))
        return data + len(data).to_bytes(_FOOTER_BYTES, "little")

    @classmethod
    def read(cls, files: Files, name: str, size: int, rows: int) -> Self:
        """The index of the file `name`, which has `size` bytes and `rows` rows."""
        end = size - _FOOTER_BYTES
        (footer,) = files.spans([(name, size, end, _FOOTER_BYTES)])
        start = end - int.from_bytes(footer, "little")
        if not 0 <= start < end:
            raise files.damaged(name, "does not end with an index")
        (data,) = files.spans([(name, size, start, end - start)])
        try:
            index = cls._parse(data)
            index._check(start, rows)
        except (ValueError, OverflowError, zlib.error, msgspec.DecodeError) as error:
            raise files.damaged(name, f"has an index that cannot be read ({error})") from None
        return index

    @classmethod
    def _parse(cls, data: bytes) -> Self:
        inflater = zlib.decompressobj()
        text = inflater.decompress(data, _MOST_INDEX_BYTES)
        if not inflater.eof:  # only there is zlib's checksum tested
            raise ValueError("it has no end")
        document = msgspec.json.decode(text, type=_Document)
        length = np.array(document.length, np.int64)
        packet = np.array(document.packet_step, np.int64).cumsum()
        return cls(
            streams=document.streams,
            stream=np.array(document.stream, np.int64),
            offset=length.cumsum() - length,
            length=length,
            checksum=np.array(document.checksum, np.int64),
            shown=np.array(document.shown_step, np.int64).cumsum(),
            key=packet - np.array(document.lead, np.int64),
            packet=packet,
        )

    def _check(self, packet_bytes: int, rows: int) -> None:
        count = len(self.length)
        if len(self.packet) != rows or {len(self.stream), len(self.checksum), len(self.shown)} != {count}:
            raise ValueError("its lists have the wrong lengths")
        if self.length.min() <= 0 or self.length.sum() != packet_bytes:
            raise ValueError("its packets do not fill the file")
        if not ((self.key >= 0) & (self.key <= self.packet) & (self.packet < count)).all():
            raise ValueError("a row has no packets")
        if self.stream.min() < 0 or self.stream.max() >= len(self.streams):
            raise ValueError("a packet has no stream")
