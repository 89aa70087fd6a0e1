"""Frames of a video by their index, as the packets that decode to them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epistore.converters.containers.media import video
from epistore.converters.containers.media.video_order import PacketOrder
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints
from epistore.schemas.packets import CodedFrame, Packet

_NEAR_PACKETS = 64  # so many are read past sooner than a seek is done


class PacketReader:
    """Keeps one video open, and goes on from the last packet if the next are near. Pickles as new."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._container: Any = None
        self._packets: Iterator[Any] = iter(())
        self._next = 0
        self._held: dict[int, Packet] = {}  # those of the last read, since the next may begin among them

    def __reduce__(self) -> tuple[Any, ...]:
        return PacketReader, ()

    def read(self, path: Path, start: int, stop: int) -> list[CodedFrame]:
        """The frames `start:stop` of a video whose `coding` is packets."""
        order = video.probe(path).order
        if order is None:
            raise DataError(f"the video {path} changed while it was read.", "Run the command again.")
        if start >= stop:
            return []
        keys, owns = order.keys[start:stop].tolist(), order.owns[start:stop].tolist()
        first = min(keys)
        try:
            with video.decoding(path):
                packets = self._stretch(path, order, first, max(owns) + 1)
        except BaseException:
            self.close()
            raise
        return [
            CodedFrame(order.stream, packets[key - first : own - first + 1])
            for key, own in zip(keys, owns, strict=True)
        ]

    def read_at(self, path: Path, frames: Ints) -> list[CodedFrame]:
        """Some frames by their indexes, which may repeat or skip."""
        first = int(frames.min())
        stretch = self.read(path, first, int(frames.max()) + 1)
        return [stretch[frame - first] for frame in frames.tolist()]

    def _stretch(self, path: Path, order: PacketOrder, first: int, end: int) -> tuple[Packet, ...]:
        if path != self._path:
            self._reopen(path)
        if first not in self._held and not 0 <= first - self._next <= _NEAR_PACKETS:
            self._seek(path, order, first)
        self._held = {place: packet for place, packet in self._held.items() if place >= first}
        while self._next < end:
            packet = next(self._packets, None)
            if packet is None or packet.is_corrupt or packet.pts != order.times[self._next]:
                raise DataError(f"packet {self._next:,} of the video {path} is damaged.", "Copy it again.")
            if self._next >= first:
                self._held[self._next] = Packet.of(bytes(packet), int(order.shown[self._next]))
            self._next += 1
        return tuple(self._held[place] for place in range(first, end))

    def _seek(self, path: Path, order: PacketOrder, place: int) -> None:
        """Goes to somewhere before a packet, with room to spare: a container's index may lead too far."""
        earlier = place - _NEAR_PACKETS
        if earlier > 0:
            self._container.seek(int(order.times[earlier]), stream=self._container.streams.video[0])
            self._demux()
            landed = next(self._packets, None)
            if landed is not None and (found := order.place_of(landed.pts)) is not None and found < place:
                self._next = found + 1
                return
        self._reopen(path)

    def _reopen(self, path: Path) -> None:
        self.close()
        self._container, self._path = video.open_container(path), path
        self._demux()

    def _demux(self) -> None:
        self._packets = (packet for packet in self._container.demux(video=0) if packet.size)
        self._held = {}

    def close(self) -> None:
        self._packets, self._held = iter(()), {}
        if self._container is not None:
            self._container.close()
        self._path, self._container, self._next = None, None, 0
