"""Some episodes of a source as a source of their own, which is all that a worker is sent."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from epistore.schemas.episodes import pieces
from epistore.schemas.fields import Array, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.source import Account, Source

AnySource = TypeVar("AnySource", bound=Source)


class SharedByParts:
    """Marks what is costly to open, such as a folder of many files. A worker keeps it from part to part."""


def part_of(source: Source, chosen: Ints) -> Source:
    """The episodes at some rising positions, with their rows end to end.

    A class that only inherits `take_episodes` may hold more for each episode than its parent knows of.
    So it is kept whole, like one that has no such method, and the part is a view of it.
    """
    if len(chosen) == len(source.episodes):
        return source
    if "take_episodes" in vars(type(source)):
        part = source.take_episodes(chosen)
        part.is_part = True
        return part
    return view_of(source, chosen)


def view_of(source: Source, chosen: Ints) -> Source:
    """A part that holds all of `source`, and shows only some episodes."""
    return _View(source, chosen, source, source.episodes.starts[chosen], chosen, chosen)


def narrowed(source: AnySource, chosen: Ints) -> AnySource:
    """How `take_episodes` begins: a shallow copy, with the table and the origins of those episodes."""
    part = copy.copy(source)
    _describe(part, source, chosen)
    return part


def part_over(source: Source, chosen: Ints, inner: Source, starts: Ints, firsts: Ints, lasts: Ints) -> Source:
    """The part of a source that only shows rows of `inner`.

    The i-th of `chosen` starts at the row `starts[i]` of `inner`, in its episode `firsts[i]`, and ends
    in its episode `lasts[i]`.
    """
    needed = np.unique(spans(firsts, lasts + 1))
    part = part_of(inner, needed)
    own_firsts, own_lasts = needed.searchsorted(firsts), needed.searchsorted(lasts)
    own_starts = starts - inner.episodes.starts[firsts] + part.episodes.starts[own_firsts]
    return _View(source, chosen, part, own_starts, own_firsts, own_lasts)


def spans(starts: Ints, stops: Ints) -> Ints:
    """The numbers `starts[i]:stops[i]` for each i, end to end."""
    sizes = stops - starts
    places = np.cumsum(sizes) - sizes
    return np.asarray(np.repeat(starts - places, sizes) + np.arange(sizes.sum()))


class _RowMap:
    """Stretches of rows, laid end to end. Those that were neighbours before form a run, which is one read."""

    def __init__(self, starts: Ints, lengths: Ints) -> None:
        opens_run = np.ones(len(starts), bool)
        opens_run[1:] = starts[1:] != (starts + lengths)[:-1]
        new_starts = np.cumsum(lengths) - lengths
        self._run_starts = starts[opens_run]
        self._run_ends = np.append(new_starts[opens_run][1:], lengths.sum())

    def runs(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Where the rows `start:stop` were before."""
        for run, first, end in pieces(self._run_ends, start, stop):
            shift = int(self._run_starts[run])
            yield first + shift, end + shift


def _describe(part: Source, source: Source, chosen: Ints) -> None:
    episodes = source.episodes.take(chosen)
    used = np.flatnonzero(np.bincount(episodes.origins))
    part.origins = [source.origins[place] for place in used.tolist()]
    part.episodes = episodes.replace(origins=used.searchsorted(episodes.origins).astype(np.int32))
    part.account = Account()
    part.spoiled = {}
    part.is_part = True


class Stretches(Source):
    """Episodes that each show a stretch of the rows of `inner`. A subclass describes them."""

    inner: Source

    def show(self, starts: Ints, firsts: Ints, lasts: Ints) -> None:
        """Episode i starts at the row `starts[i]`, in the episode `firsts[i]`, and ends in `lasts[i]`."""
        self._firsts, self._lasts = firsts, lasts
        self._rows = _RowMap(starts, self.episodes.lengths)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        blocks = [self.inner.read(names, *run) for run in self._rows.runs(start, stop)]
        return {name: self.fields[name].concatenate([block[name] for block in blocks]) for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return [frame for run in self._rows.runs(start, stop) for frame in self.inner.read_jpeg(name, *run)]

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        runs = self._rows.runs(start, stop)
        return [frame for run in runs for frame in self.inner.read_packets(name, *run)]

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_final(name, self._lasts[episodes])

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_episode_field(name, self._firsts[episodes])

    def attributes(self, episode: int) -> dict[str, Any]:
        return self.inner.attributes(int(self._firsts[episode]))


class _View(Stretches):
    def __init__(
        self, source: Source, chosen: Ints, inner: Source, starts: Ints, firsts: Ints, lasts: Ints
    ) -> None:
        _describe(self, source, chosen)
        self.fields, self.episode_fields = source.fields, source.episode_fields
        self.reads_together = source.reads_together
        self._label = source.label
        self.inner = inner
        self.show(starts, firsts, lasts)

    @property
    def label(self) -> str:
        return self._label

    def close(self) -> None:
        self.inner.close()
