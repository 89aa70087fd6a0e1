"""The map of rows under every transform that changes which steps there are."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.episodes import pieces
from epistore.schemas.fields import Array, Ints
from epistore.schemas.findings import Skipped
from epistore.schemas.packets import CodedFrame
from epistore.schemas.source import Source


class Excerpts(Forwarding):
    """Episode i has the steps `firsts[i]:stops[i]` of the episode `owners[i]` of `inner`."""

    def __init__(self, inner: Source, owners: Ints, firsts: Ints, stops: Ints) -> None:
        super().__init__(inner)
        self._owners = owners
        whole = inner.episodes.take(owners)
        reaches_end = stops == whole.lengths
        finals = {name: present & reaches_end for name, present in whole.finals.items()}
        self.episodes = whole.replace(lengths=stops - firsts, finals=finals)

        # A run is a stretch of excerpts that are neighbours in `inner` too, and so one read.
        starts = inner.episodes.starts[owners] + firsts
        opens_run = np.ones(len(owners), bool)
        opens_run[1:] = starts[1:] != (starts + self.episodes.lengths)[:-1]
        self._run_starts = starts[opens_run]
        self._run_ends = np.append(self.episodes.starts[opens_run][1:], self.episodes.steps)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        blocks = [self.inner.read(names, *rows) for rows in self._inner_rows(start, stop)]
        return {name: self.fields[name].concatenate([block[name] for block in blocks]) for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return [
            frame for rows in self._inner_rows(start, stop) for frame in self.inner.read_jpeg(name, *rows)
        ]

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return [
            frame for rows in self._inner_rows(start, stop) for frame in self.inner.read_packets(name, *rows)
        ]

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_final(name, self._owners[episodes])

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_episode_field(name, self._owners[episodes])

    def attributes(self, episode: int) -> dict[str, Any]:
        return self.inner.attributes(int(self._owners[episode]))

    def _inner_rows(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        for run, first, end in pieces(self._run_ends, start, stop):
            shift = int(self._run_starts[run])
            yield first + shift, end + shift


def select(source: Source, chosen: Ints) -> Source:
    """Some whole episodes of a source, without the findings about the others."""
    result = Excerpts(source, chosen, np.zeros(len(chosen), np.int64), source.episodes.lengths[chosen])
    gone = set(np.setdiff1d(source.episodes.numbers, result.episodes.numbers).tolist())
    result.account.findings = [finding for finding in result.account.findings if finding.episode not in gone]
    return result


def skip(source: Source, reasons: Mapping[int, Skipped]) -> Source:
    """A source without some episodes, whose reasons go into its account."""
    if not reasons:
        return source
    rest = select(source, np.setdiff1d(np.arange(len(source.episodes)), list(reasons)).astype(np.int64))
    rest.account.skipped += reasons.values()
    return rest
