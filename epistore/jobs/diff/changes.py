"""How the episodes of each pair differ. Rows are read again only where the digests are not the same."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from epistore.jobs.diff.cameras import Losses
from epistore.jobs.diff.digests import Digests, each_attributes, encoded_digests, is_encoded_alike
from epistore.jobs.diff.fields import COUNTERS, SharedField, Wanted, differing_keys, final_rows
from epistore.jobs.diff.sides import Sides
from epistore.jobs.transforms.excerpts import Excerpts
from epistore.prep.blocks import blocks
from epistore.schemas.episodes import ENDINGS
from epistore.schemas.fields import Array, Ints, next_name
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.store.codecs.base import differing

_STRETCH_BYTES = 1 << 16


class Changes:
    """What `find` has found, by the number of the pair. `a` and `b` are the positions of the pairs."""

    def __init__(self, sides: Sides, a: Ints, b: Ints, losses: Losses, progress: Progress) -> None:
        self._sides, self._a, self._b = sides, a, b
        self._losses, self._progress = losses, progress
        self.fields: dict[int, dict[str, int | None]] = defaultdict(dict)
        self.labels: dict[int, dict[str, tuple[Any, Any]]] = defaultdict(dict)
        self.attributes: dict[int, list[str]] = defaultdict(list)
        self.renumbered: set[int] = set()

    def find(self, fields: Mapping[str, SharedField], ours: Digests, theirs: Digests, wanted: Wanted) -> None:
        for name, field in fields.items():
            if name in ours.fields:
                suspects = self._unequal(ours.fields[name], theirs.fields[name])
            else:
                suspects = np.arange(len(self._a))
            for pair, step in self._first_steps(field, suspects):
                self._add_field(pair, name, step)
            if wanted(next_name(name)):
                for pair in self._other_finals(field):
                    length = int(self._sides.a.episodes.lengths[self._a[pair]])
                    self.fields[pair].setdefault(name, length)
        for name, digests in ours.episode_fields.items():
            for pair in self._unequal(digests, theirs.episode_fields[name]).tolist():
                self._add_field(pair, name, None)
        self._find_labels(wanted)
        self._find_attributes(self._unequal(ours.attributes, theirs.attributes), wanted)
        self.renumbered.update(self._unequal(ours.counters, theirs.counters).tolist())

    def _add_field(self, pair: int, name: str, step: int | None) -> None:
        if name in COUNTERS:
            self.renumbered.add(pair)
        else:
            self.fields[pair][name] = step

    def _unequal(self, ours: Array, theirs: Array) -> Ints:
        return np.flatnonzero(ours[self._a] != theirs[self._b])

    def _first_steps(self, field: SharedField, pairs: Ints) -> Iterator[tuple[int, int]]:
        """The first step that differs, among those that both episodes of a pair have."""
        if not len(pairs):
            return
        sides, a, b = self._sides, self._a[pairs], self._b[pairs]
        lengths = np.minimum(sides.a.episodes.lengths[a], sides.b.episodes.lengths[b])
        ours = Excerpts(sides.a, a, np.zeros_like(lengths), lengths)
        theirs = Excerpts(sides.b, b, np.zeros_like(lengths), lengths)
        episodes, row_bytes = ours.episodes, max(field.a.row_bytes, field.b.row_bytes)
        self._progress.start("Comparing", episodes.steps * row_bytes, "bytes")
        settled = 0  # the end of the last episode whose first difference is known
        for first, stop in blocks(0, episodes.steps, row_bytes):
            start = max(first, settled)
            if start < stop:
                rows = start + self._differing_rows(field, ours, theirs, start, stop)
                owners, firsts = np.unique(episodes.ends.searchsorted(rows, "right"), return_index=True)
                steps = rows[firsts] - episodes.starts[owners]
                yield from zip(pairs[owners].tolist(), steps.tolist(), strict=True)
                if len(owners):
                    settled = int(episodes.ends[owners[-1]])
            self._progress.advance((stop - first) * row_bytes)

    def _differing_rows(self, field: SharedField, a: Source, b: Source, start: int, stop: int) -> Ints:
        name = field.name
        if is_encoded_alike(field):
            ours, theirs = (encoded_digests(source, name, start, stop) for source in (a, b))
            if np.array_equal(ours, theirs):
                return np.zeros(0, np.int64)
        ours, theirs = (source.read([name], start, stop)[name] for source in (a, b))
        return np.flatnonzero(self._differing(field, ours, theirs))

    def _differing(self, field: SharedField, ours: Array, theirs: Array) -> Array:
        differs = differing(field.values(0, ours), field.values(1, theirs))
        return self._losses.unexplained(field.name, ours, theirs, differs)

    def _other_finals(self, field: SharedField) -> Iterator[int]:
        """The pairs of equal length whose rows after the last step differ."""
        sides, name = self._sides, field.name
        in_a, in_b = final_rows(sides.a, name), final_rows(sides.b, name)
        if not (in_a.any() and in_b.any()):  # which is a change of the field, if any
            return
        in_a, in_b = in_a[self._a], in_b[self._b]
        same_length = sides.a.episodes.lengths[self._a] == sides.b.episodes.lengths[self._b]
        yield from np.flatnonzero(same_length & (in_a != in_b)).tolist()
        pairs = np.flatnonzero(same_length & in_a & in_b)
        for start, stop in blocks(0, len(pairs), max(field.a.row_bytes, field.b.row_bytes)):
            some = pairs[start:stop]
            ours, theirs = _finals(sides.a, name, self._a[some]), _finals(sides.b, name, self._b[some])
            yield from some[self._differing(field, ours, theirs)].tolist()

    def _find_labels(self, wanted: Wanted) -> None:
        a, b = self._sides
        ours, theirs = _labels(a), _labels(b)
        for name in filter(wanted, {**ours, **theirs}):
            before = np.array(ours.get(name, [None] * len(a.episodes)), object)
            after = np.array(theirs.get(name, [None] * len(b.episodes)), object)
            for pair in self._unequal(before, after).tolist():
                self.labels[pair][name] = before[self._a[pair]], after[self._b[pair]]

    def _find_attributes(self, pairs: Ints, wanted: Wanted) -> None:
        ours = each_attributes(self._sides.a, self._a[pairs], wanted)
        theirs = each_attributes(self._sides.b, self._b[pairs], wanted)
        for pair, before, after in zip(pairs.tolist(), ours, theirs, strict=True):
            self.attributes[pair] = [key for key in differing_keys(before, after) if key not in COUNTERS]


def _labels(source: Source) -> dict[str, Sequence[Any]]:
    episodes = source.episodes
    return {
        **episodes.labels,
        "length": episodes.lengths.tolist(),
        "task": episodes.tasks,
        "ending": [ENDINGS[ending] for ending in episodes.endings.tolist()],
    }


def _finals(source: Source, name: str, episodes: Ints) -> Array:
    """The rows that `final_rows` marks."""
    result = source.fields[name].empty(len(episodes))
    is_own = source.episodes.finals.get(name, np.zeros(len(source.episodes), bool))[episodes]
    if is_own.any():
        result[is_own] = source.read_final(name, episodes[is_own])
    if not is_own.all():
        result[~is_own] = _rows_at(source, next_name(name), source.episodes.ends[episodes[~is_own]] - 1)
    return result


def _rows_at(source: Source, name: str, rows: Ints) -> Array:
    """Rows that lie close together are taken from one read."""
    field = source.fields[name]
    result, order = field.empty(len(rows)), np.argsort(rows)
    stretches = rows[order] * field.row_bytes // _STRETCH_BYTES
    for places in np.split(order, np.flatnonzero(np.diff(stretches)) + 1):
        first, last = rows[places[[0, -1]]].tolist()
        result[places] = source.read([name], first, last + 1)[name][rows[places] - first]
    return result
