"""Reading rows of video: each group of packets that a batch needs is fetched and decoded once."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.schemas.packets import CodedFrame, Packet
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs.video.decoder import decoder_of
from epistore.store.codecs.video.layout import ChunkIndex
from epistore.store.files import Files, Span
from epistore.store.memory import buffers, threads
from epistore.store.memory.frames import FrameCache

_THREAD_BYTES = 1 << 14  # the size of a frame from which it is worth handing to a thread

Job = Callable[[], None]
Targets = dict[int, list[Array]]  # for each row, the places in a batch that are to hold its frame


@dataclass
class _Group:
    """Rows that are decoded from one keyframe. `rows` lists them by their packet, counted from `key`."""

    chunk: int
    key: int
    rows: dict[int, list[int]] = field(default_factory=dict)

    @property
    def stop(self) -> int:
        return self.key + max(self.rows) + 1


class VideoColumn(Column):
    """`chunks` has the name and size of each chunk's file."""

    decodes_runs = True

    def __init__(self, files: Files, spec: ArraySpec, chunks: list[tuple[str, int]]) -> None:
        self._files, self._spec, self._chunks = files, spec, chunks
        self._indexes: dict[int, ChunkIndex] = {}

    def take(self, rows: Ints) -> Array:
        result, targets = self._batch(rows.ravel().tolist())
        if (cache := self.cache) is None:
            self._run(self._decodings(targets, None))
        else:
            slots = cache.find(np.fromiter(targets, np.int64))
            cached = {row: targets.pop(row) for row in slots}
            copies = [partial(_fill_from, cache, cached, *found) for found in slots.items()]
            self._run([*self._decodings(targets, cache), *copies])  # short jobs last, to end together
            self._run(self._decodings(cached, cache))  # any that were overwritten meanwhile
        return result.reshape(rows.shape + self._spec.shape)

    def slice(self, start: int, stop: int) -> Array:
        result, targets = self._batch(range(start, stop))
        groups = self._groups(targets)
        for group, data in zip(groups, self._stored(groups, again=False), strict=True):
            self._decode(group, data, targets, None)
        return result

    def coded(self, start: int, stop: int) -> list[CodedFrame]:
        """Consecutive rows as they are stored, with their checksums tested."""
        groups, frames = self._groups(range(start, stop)), {}
        for group, data in zip(groups, self._stored(groups, again=False), strict=True):
            index, packets = self._index(group.chunk), self._packets(group, data)
            for place, rows in group.rows.items():
                frame = CodedFrame(index.streams[index.stream[group.key]], packets[: place + 1])
                frames.update(dict.fromkeys(rows, frame))
        return [frames[row] for row in range(start, stop)]

    def _batch(self, rows: Sequence[int]) -> tuple[Array, Targets]:
        result = buffers.empty((len(rows), *self._spec.shape), self._spec.numpy_dtype)
        targets: Targets = {}
        for row, target in zip(rows, result, strict=True):
            targets.setdefault(row, []).append(target)
        return result, targets

    def _decodings(self, targets: Targets, cache: FrameCache | None) -> list[Job]:
        groups = self._groups(targets if cache is None else self._whole_groups(targets))
        stored = zip(groups, self._stored(groups, again=True), strict=True)
        return [partial(self._decode, group, data, targets, cache) for group, data in stored]

    def _run(self, jobs: list[Job]) -> None:
        """They differ in cost, so each thread takes the next one as soon as it is free."""
        if self._spec.row_bytes >= _THREAD_BYTES:
            threads.begin(operator.call, jobs)()
            return
        for job in jobs:
            job()

    def _index(self, chunk: int) -> ChunkIndex:
        if chunk not in self._indexes:
            start, stop = self._spec.chunk_range(chunk)
            self._indexes[chunk] = ChunkIndex.read(self._files, *self._chunks[chunk], stop - start)
        return self._indexes[chunk]

    def _groups(self, rows: Iterable[int]) -> list[_Group]:
        groups: dict[tuple[int, int], _Group] = {}
        for row in sorted(rows):
            chunk, place = divmod(row, self._spec.chunk_rows)
            index = self._index(chunk)
            key = index.key.item(place)
            group = groups.setdefault((chunk, key), _Group(chunk, key))
            group.rows.setdefault(index.packet.item(place) - key, []).append(row)
        return list(groups.values())

    def _whole_groups(self, rows: Iterable[int]) -> Iterator[int]:
        """These rows, and all that share a keyframe with one of them."""
        for group in self._groups(rows):
            places = np.flatnonzero(self._index(group.chunk).key == group.key)
            yield from (places + group.chunk * self._spec.chunk_rows).tolist()

    def _stored(self, groups: list[_Group], again: bool) -> Iterator[bytes]:
        """The bytes of each group. They are asked for together, so a remote store sends them side by side."""
        spans: list[Span] = []
        for group in groups:
            index, last = self._index(group.chunk), group.stop - 1
            begin, end = index.offset.item(group.key), index.offset.item(last) + index.length.item(last)
            spans.append((*self._chunks[group.chunk], begin, end - begin))
        return self._files.spans(spans, again)

    def _packets(self, group: _Group, data: bytes) -> tuple[Packet, ...]:
        index, packets, offset = self._index(group.chunk), [], 0
        for place in range(group.key, group.stop):
            end = offset + index.length.item(place)
            packet = Packet.of(data[offset:end], index.shown.item(place))
            if packet.checksum != index.checksum.item(place):
                name, _ = self._chunks[group.chunk]
                raise self._files.damaged(name, f"fails the checksum of packet {place}")
            packets.append(packet)
            offset = end
        return tuple(packets)

    def _decode(self, group: _Group, data: bytes, targets: Targets, cache: FrameCache | None) -> None:
        index, shape, waiting = self._index(group.chunk), self._spec.shape, dict(group.rows)
        packets = self._packets(group, data)

        def take(place: int, pixels: Array) -> None:
            if pixels.shape[:2] != shape[:2] or pixels.size != math.prod(shape):
                raise ValueError(f"a frame has shape {pixels.shape}, not {shape}")
            pixels = pixels.reshape(shape)
            for row in waiting.pop(place):
                for target in targets.get(row, ()):
                    target[...] = pixels
                if cache is not None:
                    cache.put(row, pixels)

        try:
            decoder = decoder_of(index.streams[index.stream[group.key]])
            decoder.decode(packets, waiting, take, grey=shape[2:] != (3,))
            if waiting:
                raise ValueError("a packet gives no frame")
        except ValueError as error:
            name, _ = self._chunks[group.chunk]
            row = min(min(waiting.values() or group.rows.values()))
            raise self._files.undecodable(name, row, error, may_be_copied=True) from None


def _fill_from(cache: FrameCache, targets: Targets, row: int, slot: int) -> None:
    """Copies a row's frame from its slot, and takes the row out of `targets` if the frame was still there."""
    first, *others = targets[row]
    if cache.copy(row, slot, first):
        for other in others:
            other[...] = first
        del targets[row]
