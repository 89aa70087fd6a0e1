"""A warning for episodes that were recorded at different rates, whose steps mean different times."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.errors import DataError
from epistore.schemas.robot import stated_rate
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

_TOLERANCE = 0.01  # a rate that was measured is never quite the nominal one


@dataclass(frozen=True)
class WarnOfMixedRates:
    """An episode's rate is among its attributes, or else in the metadata of its file."""

    def __call__(self, source: Source) -> Source:
        places: dict[float, str] = {}  # the first place with each rate
        for rate, place in _rates(source):
            if not any(math.isclose(rate, known, rel_tol=_TOLERANCE) for known in places):
                places[rate] = place
        source.close()
        if len(places) < 2:
            return source
        result = Forwarding(source)
        rates = listing(f"{rate:g} in {place}" for rate, place in places.items())
        result.account.warn("frame_rate", f"The frame rates differ: {rates}.")
        return result


def _rates(source: Source) -> Iterator[tuple[float, str]]:
    owners = source.episodes.origins
    for run in np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1):
        origin = source.origins[owners[run[0]]]
        of_file = stated_rate(origin.metadata)
        # Attributes are slow to read, so all of a file's are read only if its first or last has a rate.
        if not any(_own_rate(source, episode) for episode in {int(run[0]), int(run[-1])}):
            if of_file:
                yield of_file, origin.path
            continue
        for episode in run.tolist():
            if rate := _own_rate(source, episode) or of_file:
                yield rate, source.episode_label(episode)


def _own_rate(source: Source, episode: int) -> float | None:
    try:
        return stated_rate(source.attributes(episode))
    except DataError:  # which the command reports, if it needs the attributes
        return None
