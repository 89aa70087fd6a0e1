"""The map of rows under every transform that changes which steps there are."""

from collections.abc import Mapping

import numpy as np

from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.fields import Ints
from epistore.schemas.findings import Skipped
from epistore.schemas.parts import Stretches, part_over
from epistore.schemas.source import Source


class Excerpts(Stretches, Forwarding):
    """Episode i has the steps `firsts[i]:stops[i]` of the episode `owners[i]` of `inner`."""

    def __init__(self, inner: Source, owners: Ints, firsts: Ints, stops: Ints) -> None:
        super().__init__(inner)
        self._owners = owners
        whole = inner.episodes.take(owners)
        reaches_end = stops == whole.lengths
        finals = {name: present & reaches_end for name, present in whole.finals.items()}
        self.episodes = whole.replace(lengths=stops - firsts, finals=finals)
        self._starts = inner.episodes.starts[owners] + firsts
        self.show(self._starts, owners, owners)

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
