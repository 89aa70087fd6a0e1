"""Which episode of B is which of A: by content where that is the same, and otherwise by name."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath

import numpy as np
import xxhash

from epistore.jobs.diff.digests import Digests
from epistore.jobs.diff.fields import COUNTERS, SharedField
from epistore.jobs.diff.sides import Sides
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Source

Keys = Sequence[Sequence[Hashable]]  # for each side, a key for each episode. None matches nothing.

_TELLING_ROLES = ("observation", "action", "token")


class Matching:
    """`a` and `b` are the positions of the episodes that are pairs, in A's order."""

    def __init__(self, sides: Sides, digests: Sequence[Digests], fields: Mapping[str, SharedField]) -> None:
        self._sides, self._digests = sides, digests
        self._partners = [np.full(len(source.episodes), -1) for source in sides]
        self._recorded = [name for name in fields if name not in COUNTERS]
        telling = [name for name in self._recorded if fields[name].a.role in _TELLING_ROLES]
        self._telling = telling or self._recorded
        self._vectors = [name for name in self._telling if fields[name].a.kind != "image"]
        self._names = [source.episodes.names for source in sides]
        self._full_names = [_with_files(source) for source in sides]
        for keys in self._keys():
            self._pair(keys)
            if any((partners >= 0).all() for partners in self._partners):
                break
        self.a = np.flatnonzero(self._partners[0] >= 0)
        self.b = self._partners[0][self.a]

    def unpaired(self, side: int) -> Iterator[tuple[int, int | None]]:
        """The episodes that only this side has, each with another of the side that has its steps, if any."""
        alone = np.flatnonzero(self._partners[side] < 0).tolist()
        if not alone:
            return
        contents = self._contents(self._recorded)[side]
        paired = np.flatnonzero(self._partners[side] >= 0).tolist()
        originals = {contents[episode]: episode for episode in reversed(paired)}
        for episode in alone:
            original = originals.setdefault(contents[episode], episode)
            yield episode, None if original == episode or not self._recorded else original

    def _keys(self) -> Iterator[Keys]:
        """From the best evidence to the weakest."""
        levels = [
            (self._recorded, True),
            (self._recorded, False),
            (self._telling, False),
            (self._vectors, False),
        ]
        for names, with_labels in levels:
            if names:
                contents = self._contents(names, with_labels)
                yield _joined(self._full_names, contents)
                yield _joined(self._names, contents)
                yield contents
        for name in self._telling:  # an episode that was both changed and renamed keeps some of its fields
            yield [_only_unique(own.fields[name].tolist()) for own in self._digests]
        yield self._full_names
        yield self._names

    def _contents(self, names: Iterable[str], with_labels: bool = False) -> Keys:
        keys = []
        for source, digests in zip(self._sides, self._digests, strict=True):
            columns = [source.episodes.lengths.astype(np.uint64), *(digests.fields[name] for name in names)]
            if with_labels:
                columns += [digests.attributes, *digests.episode_fields.values()]
            keys.append(_row_digests(np.stack(columns, 1)))
        return _joined(keys, [source.episodes.tasks for source in self._sides]) if with_labels else keys

    def _pair(self, keys: Keys) -> None:
        """Pairs the episodes that are left and have equal keys. Several with one key go in their order."""
        ours, theirs = (np.flatnonzero(partners < 0).tolist() for partners in self._partners)
        waiting: dict[Hashable, list[int]] = {}
        for episode in reversed(theirs):
            waiting.setdefault(keys[1][episode], []).append(episode)
        waiting.pop(None, None)
        for episode in ours:
            if candidates := waiting.get(keys[0][episode]):
                partner = candidates.pop()
                self._partners[0][episode], self._partners[1][partner] = partner, episode


def _with_files(source: Source) -> list[Hashable]:
    """Files often number their episodes alike."""
    files = [PurePath(origin.path).name for origin in source.origins]
    episodes = source.episodes
    return [(files[own], name) for own, name in zip(episodes.origins.tolist(), episodes.names, strict=True)]


def _row_digests(table: Array) -> list[Hashable]:
    return [xxhash.xxh3_64_intdigest(row.tobytes()) for row in table]


def _joined(first: Keys, second: Keys) -> Keys:
    return [list(zip(*columns, strict=True)) for columns in zip(first, second, strict=True)]


def _only_unique(keys: list[int]) -> list[int | None]:
    counts = Counter(keys)
    return [key if counts[key] == 1 else None for key in keys]


def out_of_order(positions: Ints) -> Ints:
    """The places of the fewest entries without which the rest would rise."""
    tails: list[int] = []  # for each length, the least position in which a rising run of that length ends
    lengths = []
    for position in positions.tolist():
        length = bisect_left(tails, position)
        tails[length : length + 1] = [position]
        lengths.append(length)
    moved, needed = [], len(tails) - 1
    for place in reversed(range(len(lengths))):
        if lengths[place] == needed:
            needed -= 1
        else:
            moved.append(place)
    return np.array(moved[::-1], np.int64)
