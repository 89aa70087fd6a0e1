"""One pass over a dataset that leaves 64 bits for each episode and field, however long the episodes are."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import xxhash

from epistore.jobs.diff.fields import COUNTERS, SharedField, Wanted, as_text, text_digests
from epistore.prep.blocks import blocks
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.store.reader import Store

_TEXT_BYTES = 1 << 14  # a guess at an episode's attributes or messages, for the size of a block
_ENCODED_SHRINKING = 8


@dataclass(frozen=True)
class Digests:
    """Each array is uint64 [episodes]."""

    fields: dict[str, Array]
    episode_fields: dict[str, Array]
    attributes: Array  # without the counters
    counters: Array  # those among the attributes


class _Running:
    """The digest of each episode, from blocks of rows that come in order."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes = episodes
        self._open = xxhash.xxh3_64()  # of the episode that the last block ended in
        self.digests = np.zeros(len(episodes), np.uint64)

    def add(self, start: int, rows: Array) -> None:
        ends, data = self._episodes.ends, rows.view(np.uint8).reshape(-1).data
        row_bytes = len(data) // len(rows)
        first, stop = ends.searchsorted([start, start + len(rows)], "right")
        finished, offset = [], 0
        for end in ((ends[first:stop] - start) * row_bytes).tolist():
            self._open.update(data[offset:end])
            finished.append(self._open.intdigest() if end > offset else 0)
            self._open.reset()
            offset = end
        self._open.update(data[offset:])
        self.digests[first:stop] = np.array(finished, np.uint64)


def is_encoded_alike(field: SharedField) -> bool:
    """Whether equal bytes prove equal frames. Different bytes prove nothing."""
    return field.a.coding == field.b.coding and field.a.coding in ("jpeg", "packets")


def encoded_digests(source: Source, name: str, start: int, stop: int) -> Array:
    """For each frame, a digest of all the bytes that decide its pixels."""
    if source.fields[name].coding == "jpeg":
        return np.array(list(map(xxhash.xxh3_64_intdigest, source.read_jpeg(name, start, stop))), np.uint64)
    digest_of = cache(xxhash.xxh3_64_digest)  # a packet serves all later frames of its group
    digests = []
    for frame in source.read_packets(name, start, stop):
        parts = [repr(frame.stream).encode(), *(digest_of(packet.data) for packet in frame.packets)]
        digests.append(xxhash.xxh3_64_intdigest(b"".join(parts)))
    return np.array(digests, np.uint64)


def digest(
    source: Source,
    side: int,
    fields: Mapping[str, SharedField],
    episode_fields: Collection[SharedField],
    wanted: Wanted,
    progress: Progress,
) -> Digests:
    episodes = source.episodes
    total = episodes.steps * sum(source.fields[name].row_bytes for name in fields)
    progress.start(f"Reading {'AB'[side]}", total, "bytes")
    running = {name: _Running(episodes) for name in fields}
    for names in source.read_groups(list(fields)):
        size = sum(source.fields[name].row_bytes for name in names)
        is_encoded = is_encoded_alike(fields[names[0]])  # a camera is alone in its group
        for start, stop in blocks(0, episodes.steps, size // _ENCODED_SHRINKING if is_encoded else size):
            if is_encoded:
                running[names[0]].add(start, encoded_digests(source, names[0], start, stop))
            else:
                for name, rows in source.read(names, start, stop).items():
                    running[name].add(start, fields[name].values(side, rows))
            progress.advance((stop - start) * size)
    return Digests(
        {name: own.digests for name, own in running.items()},
        {field.name: _of_episode_field(source, side, field) for field in episode_fields},
        *_of_attributes(source, wanted),
    )


def _of_episode_field(source: Source, side: int, field: SharedField) -> Array:
    count = len(source.episodes)
    digests = np.zeros(count, np.uint64)
    for start, stop in blocks(0, count, max(_TEXT_BYTES, field.a.row_bytes, field.b.row_bytes)):
        rows = field.values(side, source.read_episode_field(field.name, np.arange(start, stop)))
        digests[start:stop] = np.array([xxhash.xxh3_64_intdigest(row.tobytes()) for row in rows], np.uint64)
    return digests


def _of_attributes(source: Source, wanted: Wanted) -> Array:
    """uint64 [2, episodes]: the digests of the attributes that are no counters, and of those that are."""
    digests = np.zeros((2, len(source.episodes)), np.uint64)
    for episode, attributes in enumerate(each_attributes(source, np.arange(len(source.episodes)), wanted)):
        if attributes:
            counters = {key: attributes.pop(key) for key in COUNTERS & attributes.keys()}
            digests[:, episode] = text_digests([as_text(attributes), as_text(counters)])
    is_empty = digests == text_digests(["{}"])
    digests[is_empty] = 0
    return digests


def each_attributes(source: Source, episodes: Ints, wanted: Wanted) -> Iterator[dict[str, Any]]:
    for start, stop in blocks(0, len(episodes), _TEXT_BYTES):
        some = episodes[start:stop]
        if isinstance(source, Store):
            found = [json.loads(text) for text in source.attribute_texts(some)]
        else:
            found = [source.attributes(episode) for episode in some.tolist()]
        for attributes in found:
            yield {key: value for key, value in attributes.items() if wanted(key)}
