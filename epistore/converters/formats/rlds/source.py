"""Reading the episodes of an indexed dataset from its shards, in place."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import Layout
from epistore.converters.containers.records import examples
from epistore.converters.containers.records.shards import SHARD_TYPES, Shard
from epistore.converters.containers.values import to_json
from epistore.converters.formats.rlds import decoding, frames, irregular
from epistore.converters.formats.rlds.features import Leaf
from epistore.schemas.episodes import Episodes, pieces
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Field, Ints
from epistore.schemas.parts import narrowed
from epistore.schemas.source import Account, Origin

SHAPES = "shapes/"  # starts the name of the field that tells how much of a padded one is data


@dataclass(frozen=True)
class Index:
    """Where each list of each episode lies.

    Attributes:
        file_format: That of all shards.
        paths: The shards.
        columns: The place of each key along the second axis of `spans`.
        records: For each episode, the place of its shard in `paths` and its address there.
        spans: For each episode and key, a start and a stop within the record.
    """

    file_format: str
    paths: Sequence[Path]
    columns: dict[str, int]
    records: Array
    spans: Array


class RldsSource(EpisodicSource):
    """`leaves` has the feature behind each field, and `described` that behind each attribute."""

    reads_together = True  # an array_record is unpacked whole, for however few of its lists

    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        index: Index,
        leaves: dict[str, Leaf],
        described: dict[str, Leaf],
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._index, self._leaves, self._described = index, leaves, described
        self._open: tuple[int, Shard] | None = None
        self._parsed: tuple[int, dict[str, Any]] = (-1, {})  # of one episode, which is read in blocks

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None, "_parsed": (-1, {})}

    def take_episodes(self, chosen: Ints) -> Self:
        part, index = narrowed(self, chosen), self._index
        part._index = replace(index, records=index.records[chosen], spans=index.spans[chosen])
        return part

    def close(self) -> None:
        if self._open is not None:
            self._open[1].close()
        self._open, self._parsed = None, (-1, {})

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        """Episode by episode, so that no record is visited twice."""
        blocks = []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            offset = int(self.episodes.starts[episode])
            blocks.append(super().read(names, offset + first, offset + end))
        return {name: self.fields[name].concatenate([block[name] for block in blocks]) for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        field, leaf, result = self.fields[name], self._leaves[name], []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            with self._placed(episode, field):
                result += frames.sound_jpegs(leaf, self._whole(episode, leaf)[first:end], field, first)
        return result

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        leaf = self._leaves[field.name]
        whole = self._whole(episode, leaf)
        if rows is None:
            return frames.decode(leaf, whole, field, 0)[0] if leaf.encoding == "image" else np.array(whole)
        start, stop = rows
        if irregular.is_json(leaf):
            return irregular.as_json(whole[start:stop])
        if irregular.is_padded(leaf):
            if field.source_name == SHAPES + leaf.path or field.name == SHAPES + leaf.path:
                return irregular.shapes_of(leaf, whole[start:stop])
            arrays = irregular.step_arrays(leaf, whole[start:stop])
            return irregular.padded(arrays, leaf.dtype, leaf.padded_shape)
        width = leaf.entries_per_value
        values = decoding.regular(leaf, whole[start * width : stop * width], stop - start)
        if leaf.encoding == "image":
            return frames.decode(leaf, values, field, start)
        if leaf.dtype == TEXT:
            return np.fromiter(map(irregular.as_text, values.ravel()), object, len(values))
        return values

    def attributes(self, episode: int) -> dict[str, Any]:
        found = {}
        with self._in_shard(episode):
            for name, leaf in self._described.items():
                if self._span(episode, decoding.keys_of(leaf)[0]) != (0, 0):
                    value = decoding.nested(leaf, partial(self._list, episode))
                    found[name] = to_json(irregular.as_lists(value))
        return found

    def _whole(self, episode: int, leaf: Leaf) -> Any:
        """A regular leaf's list, or any other's nested values."""
        if self._parsed[0] != episode:
            self._parsed = (episode, {})
        parsed = self._parsed[1]
        if leaf.key not in parsed:
            with self._in_shard(episode):
                if leaf.is_per_step and leaf.is_regular and not irregular.is_json(leaf):
                    parsed[leaf.key] = self._list(episode, leaf.key, leaf.kind)
                else:
                    parsed[leaf.key] = decoding.nested(leaf, partial(self._list, episode))
        return parsed[leaf.key]

    def _span(self, episode: int, key: str) -> examples.Span:
        start, stop = self._index.spans[episode, self._index.columns[key]].tolist()
        return start, stop

    def _list(self, episode: int, key: str, kind: int) -> Array:
        shard, address = self._index.records[episode].tolist()
        if self._open is not None and self._open[0] != shard:
            self._open[1].close()
            self._open = None
        if self._open is None:
            self._open = (shard, SHARD_TYPES[self._index.file_format](self._index.paths[shard]))
        data = self._open[1].part(address, *self._span(episode, key))
        return examples.values(data, (0, len(data)), kind)

    @contextlib.contextmanager
    def _in_shard(self, episode: int) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            path = self._index.paths[self._index.records[episode, 0]]
            raise error.at(file=path, episode=self.episodes.names[episode]) from None
