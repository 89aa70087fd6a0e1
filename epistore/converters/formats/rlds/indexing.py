"""The one pass over a shard: it checks each record, and notes where its lists lie and what they hold."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers.media.pictures import Picture
from epistore.converters.containers.records import examples
from epistore.converters.containers.records.shards import SHARD_TYPES, damaged
from epistore.converters.formats.rlds import decoding, frames, irregular
from epistore.converters.formats.rlds.features import STEPS, Leaf
from epistore.converters.formats.rlds.info import ShardFile
from epistore.schemas.episodes import TERMINATED, TRUNCATED, UNKNOWN
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array
from epistore.schemas.source import ScanContext
from epistore.schemas.wording import counted


class Request(NamedTuple):
    """`language` has the leaves that may hold the task, the likeliest first."""

    file: ShardFile
    file_format: str
    leaves: Sequence[Leaf]
    language: Sequence[Leaf]


@dataclass
class Entry:
    """What is known of one episode without reading it again. Tables and sets have the keys of leaves."""

    address: int
    spans: Array  # a start and a stop for each key of `all_keys`
    length: int
    ending: int = UNKNOWN
    task: str | None = None
    is_invalid: bool = False
    pictures: dict[str, Picture] = field(default_factory=dict)
    shapes: dict[str, Array] = field(default_factory=dict)  # the least and the largest step
    binary: set[str] = field(default_factory=set)  # texts that are not all UTF-8
    beyond_task: set[str] = field(default_factory=set)  # language that says more than the task does


class ShardIndex(NamedTuple):
    """An entry or an error for each record. `fault` is what is wrong with the shard as a whole."""

    entries: list[Entry | DataError]
    fault: DataError | None


def all_keys(leaves: Sequence[Leaf]) -> list[str]:
    return [key for leaf in leaves for key in decoding.keys_of(leaf)]


def index_shard(context: ScanContext, request: Request) -> ShardIndex:
    entries: list[Entry | DataError] = []
    try:
        with contextlib.closing(SHARD_TYPES[request.file_format](request.file.path)) as shard:
            for address in shard.addresses():
                try:
                    entries.append(_Record(shard.record(address), request).entry(address))
                except DataError as error:
                    entries.append(error.with_traceback(None))  # which would keep the record in memory
                    if not context.recipe.skip_bad:
                        return ShardIndex(entries, None)
    except DataError as error:
        return ShardIndex(entries, error)
    if request.file.episodes not in (None, len(entries)):
        found = counted(len(entries), "episode")
        return ShardIndex(entries, damaged(f"it has {found}, but {request.file.episodes:,} are declared."))
    return ShardIndex(entries, None)


class _Record:
    def __init__(self, data: bytes, request: Request) -> None:
        self._data, self._request = data, request
        self._spans = examples.index(data)

    def entry(self, address: int) -> Entry:
        leaves = self._request.leaves
        spans = np.array([self._spans.get(key, (0, 0)) for key in all_keys(leaves)], np.uint32)
        entry = Entry(address, spans, self._length())
        for leaf in leaves:
            try:
                if leaf.is_per_step:
                    self._check_steps(leaf, entry)
                else:
                    self._check_episode_value(leaf, entry)
            except DataError as error:
                raise error.at(field=leaf.path) from None
        self._find_task(entry)
        if self._flag(f"{STEPS}/is_terminal"):
            entry.ending = TERMINATED
        elif f"{STEPS}/is_terminal" in self._spans or self._flag(f"{STEPS}/is_last"):
            entry.ending = TRUNCATED
        entry.is_invalid = self._flag("invalid") or self._flag("episode_metadata/invalid")
        return entry

    def _list(self, key: str, kind: int) -> Array:
        return examples.values(self._data, self._spans.get(key, (0, 0)), kind)

    def _count(self, leaf: Leaf) -> int:
        return examples.count(self._data, self._spans.get(leaf.key, (0, 0)), leaf.kind)

    def _flag(self, key: str) -> bool:
        """Whether the last value of a flag is set."""
        for leaf in self._request.leaves:
            if leaf.key == key and leaf.dtype != TEXT and leaf.encoding != "image":
                values = self._nested(leaf)
                return bool(np.any(values[-1:] if leaf.depth else values))
        return False

    def _nested(self, leaf: Leaf) -> Any:
        return decoding.nested(leaf, self._list)

    def _length(self) -> int:
        steps = [leaf for leaf in self._request.leaves if leaf.is_per_step]
        countable = [leaf for leaf in steps if leaf.is_regular and leaf.entries_per_value]
        if not any(key.startswith(f"{STEPS}/") for key in self._spans):
            raise decoding.misfit("the record has no steps.")
        if not countable:
            return len(self._nested(steps[0])) if steps else 0
        leaf = next((leaf for leaf in countable if leaf.path == "is_first"), countable[0])
        return self._count(leaf) // leaf.entries_per_value

    def _check_steps(self, leaf: Leaf, entry: Entry) -> None:
        if not leaf.is_regular:
            steps = self._nested(leaf)
            if len(steps) != entry.length:
                raise decoding.misfit(f"it has {len(steps):,} rows for {counted(entry.length, 'step')}.")
            if steps and irregular.is_padded(leaf):
                shapes = irregular.shapes_of(leaf, steps)
                entry.shapes[leaf.key] = np.stack([shapes.min(0), shapes.max(0)])
            return
        found, expected = self._count(leaf), entry.length * leaf.entries_per_value
        if found != expected:
            steps = counted(entry.length, "step")
            raise decoding.misfit(f"it has {counted(found, 'value')}, but {steps} need {expected:,}.")
        if found and leaf.encoding == "image":
            first = examples.first_bytes(self._data, self._spans[leaf.key])
            entry.pictures[leaf.key] = frames.describe(leaf, first)
        elif leaf.dtype == TEXT and not all(map(irregular.is_text, set(self._list(leaf.key, leaf.kind)))):
            entry.binary.add(leaf.key)

    def _check_episode_value(self, leaf: Leaf, entry: Entry) -> None:
        if decoding.keys_of(leaf)[0] in self._spans:  # a tensor may be optional
            value = self._nested(leaf)
            if leaf.encoding == "image" and not leaf.depth:
                entry.pictures[leaf.key] = frames.describe(leaf, value[0])

    def _find_task(self, entry: Entry) -> None:
        for leaf in self._request.language:
            texts = dict.fromkeys(self._sentences(leaf))
            entry.task = entry.task or next(filter(str.strip, texts), None)
            if texts.keys() - {entry.task or ""}:
                entry.beyond_task.add(leaf.key)

    def _sentences(self, leaf: Leaf) -> list[str]:
        entries = self._list(leaf.key, leaf.kind)
        if leaf.dtype == TEXT:
            return [irregular.as_text(data) for data in entries]
        if not len(entries) or entries.min() < 0 or entries.max() > 255:
            return []
        # Language Table has the bytes of UTF-8 as numbers, padded with zeros.
        rows = [row.tobytes().rstrip(b"\0") for row in entries.astype(np.uint8).reshape(-1, *leaf.shape)]
        return [row.decode() for row in rows if irregular.is_text(row) and row.decode().isprintable()]
