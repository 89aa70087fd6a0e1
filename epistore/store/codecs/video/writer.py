"""Writing a chunk of video. A packet that several rows need is written once."""

from collections.abc import Sequence

import numpy as np

from epistore.schemas.fields import Array
from epistore.schemas.packets import CodedFrame, Packet, Stream
from epistore.store.arrays.chunks import ChunkWriter, StoredFile
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs.video.encoder import Encoder
from epistore.store.codecs.video.layout import ChunkIndex
from epistore.store.remote.location import Location

_RECENT_PACKETS = 1 << 10  # how far back a packet is looked for


class PacketWriter(ChunkWriter):
    def __init__(self, root: Location, spec: ArraySpec, chunk: int, name: str) -> None:
        super().__init__(root, spec, chunk, name)
        self._streams: dict[Stream, int] = {}
        self._packets: list[tuple[int, int, int]] = []  # the stream, checksum and `shown` of each
        self._recent: dict[int, Packet] = {}  # by place
        self._places: dict[tuple[int, int, int], int] = {}
        self._rows: list[tuple[int, int]] = []  # the keyframe and the own packet of each

    def append_frames(self, frames: Sequence[CodedFrame]) -> None:
        self._add(frames)
        self.rows += len(frames)

    def _encode(self, rows: Array) -> None:
        raise TypeError(f"{self.spec.path} takes only frames that are encoded")

    def _add(self, frames: Sequence[CodedFrame]) -> None:
        """Writes the next rows, without counting them."""
        written = []
        for frame in frames:
            stream = self._streams.setdefault(frame.stream, len(self._streams))
            key = self._start_of(stream, frame.packets)
            for packet in frame.packets[len(self._packets) - key :]:
                self._list(stream, packet)
                written.append(packet.data)
            self._rows.append((key, key + len(frame.packets) - 1))
        self._write_each(written)

    def _start_of(self, stream: int, packets: Sequence[Packet]) -> int:
        """Where the file has these packets, or ends with the first of them. Otherwise its end."""
        end = len(self._packets)
        start = self._places.get((stream, packets[0].checksum, packets[0].shown), end)
        for place, packet in zip(range(start, end), packets, strict=False):
            if self._recent.get(place) != packet or self._packets[place][0] != stream:
                return end
        return start

    def _list(self, stream: int, packet: Packet) -> None:
        place, entry = len(self._packets), (stream, packet.checksum, packet.shown)
        self._packets.append(entry)
        self._places[entry] = place
        self._recent[place] = packet
        self._recent.pop(place - _RECENT_PACKETS, None)

    def _finish(self) -> list[StoredFile]:
        stream, checksum, shown = np.array(self._packets, np.int64).T
        offset, length = self._spans().T
        key, packet = np.array(self._rows, np.int64).T
        index = ChunkIndex(list(self._streams), stream, offset, length, checksum, shown, key, packet)
        self._write(index.to_bytes())
        return []


class EncodingWriter(PacketWriter):
    """Takes pixels too. The encoder starts with the first of them, after any rows that were carried over."""

    def __init__(
        self, root: Location, spec: ArraySpec, chunk: int, name: str, crf: int, keyframes: int
    ) -> None:
        super().__init__(root, spec, chunk, name)
        self._crf, self._keyframes = crf, keyframes
        self._encoder: Encoder | None = None

    def _encode(self, rows: Array) -> None:
        if self._encoder is None:
            first = self.spec.chunk_range(self._chunk)[0] + self.rows
            self._encoder = Encoder(self.spec.shape, self._crf, self._keyframes, first)
        self._add([self._encoder.encode(row) for row in rows])
