"""The map of rows under every transform that changes which steps there are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.fields import Array, Ints
from epistore.schemas.findings import Skipped
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import RowMap, part_over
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
        self._starts = inner.episodes.starts[owners] + firsts
        self._rows = RowMap(self._starts, self.episodes.lengths)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        blocks = [self.inner.read(names, *rows) for rows in self._rows.runs(start, stop)]
        return {name: self.fields[name].concatenate([block[name] for block in blocks]) for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return [frame for rows in self._rows.runs(start, stop) for frame in self.inner.read_jpeg(name, *rows)]

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return [
            frame for rows in self._rows.runs(start, stop) for frame in self.inner.read_packets(name, *rows)
        ]

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_final(name, self._owners[episodes])

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_episode_field(name, self._owners[episodes])

    def attributes(self, episode: int) -> dict[str, Any]:
        return self.inner.attributes(int(self._owners[episode]))

    def take_episodes(self, chosen: Ints) -> Source:  # type: ignore[override]
        owners = self._owners[chosen]
        return part_over(self, chosen, self.inner, self._starts[chosen], owners, owners)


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
