"""Reading rows of video."""

from typing import Any

import numpy as np

from epistore.prep.video_frames import Orientation, colour_settings
from epistore.schemas.fields import Array, Ints
from epistore.schemas.packets import CodedFrame, Packet
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs.video.layout import ChunkIndex
from epistore.store.files import Files


class VideoColumn(Column):
    """`chunks` has the name and size of each chunk's file."""

    def __init__(self, files: Files, spec: ArraySpec, chunks: list[tuple[str, int]]) -> None:
        self._files, self._spec, self._chunks = files, spec, chunks
        self._indexes: dict[int, ChunkIndex] = {}

    def take(self, rows: Ints) -> Array:
        result = self._spec.empty(rows.size)
        for place, row in enumerate(rows.ravel().tolist()):
            result[place] = _decode(self.coded(row, row + 1)[0])
        return result.reshape(rows.shape + self._spec.shape)

    def coded(self, start: int, stop: int) -> list[CodedFrame]:
        """Consecutive rows as they are stored, with their checksums tested."""
        frames = []
        while start < stop:
            chunk, first = divmod(start, self._spec.chunk_rows)
            index = self._index(chunk)
            keys, owns = (own[first : first + stop - start] for own in (index.key, index.packet))
            low = int(keys.min())
            packets = self._packets(chunk, low, int(owns.max()) + 1)
            for key, own in zip(keys.tolist(), owns.tolist(), strict=True):
                frames.append(
                    CodedFrame(index.streams[index.stream[key]], packets[key - low : own - low + 1])
                )
            start += len(keys)
        return frames

    def _index(self, chunk: int) -> ChunkIndex:
        if chunk not in self._indexes:
            start, stop = self._spec.chunk_range(chunk)
            self._indexes[chunk] = ChunkIndex.read(self._files, *self._chunks[chunk], stop - start)
        return self._indexes[chunk]

    def _packets(self, chunk: int, start: int, stop: int) -> tuple[Packet, ...]:
        index, (name, size) = self._index(chunk), self._chunks[chunk]
        begin, length = int(index.offset[start]), int(index.length[start:stop].sum())
        (data,) = self._files.spans([(name, size, begin, length)], again=False)
        packets = []
        for place in range(start, stop):
            offset = index.offset[place] - begin
            packet = Packet.of(data[offset : offset + index.length[place]], int(index.shown[place]))
            if packet.checksum != index.checksum[place]:
                raise self._files.damaged(name, f"fails the checksum of packet {place}")
            packets.append(packet)
        return tuple(packets)


def _decode(coded: CodedFrame) -> Array:
    import av

    stream = coded.stream
    decoder: Any = av.CodecContext.create({"av1": "libdav1d"}.get(stream.codec, stream.codec), "r")
    decoder.extradata, decoder.thread_count = stream.extradata or None, 1
    decoder.colorspace, decoder.color_range = stream.colorspace, stream.color_range
    frames = []
    for place, own in enumerate(coded.packets):
        packet = av.Packet(len(own.data))  # with the padding that decoders read
        packet.update(own.data)
        packet.pts = place
        frames += decoder.decode(packet)
    (frame,) = (frame for frame in frames + decoder.decode(None) if frame.pts == len(coded.packets) - 1)
    pixels = np.asarray(frame.reformat(format="rgb24", **colour_settings(frame)).to_ndarray())
    return Orientation(*stream.orientation).apply(pixels)
