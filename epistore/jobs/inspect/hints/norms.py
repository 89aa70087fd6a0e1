"""What the hints on motion share: the limit of the usual, the rate, and the record of a place."""

from typing import NamedTuple

import numpy as np

from epistore.schemas.fields import Array
from epistore.schemas.robot import stated_rate
from epistore.schemas.source import Source

LEAST_EPISODES = 3  # among fewer, none is unlike the rest
LEAST_STEPS = 20  # a shorter episode shows too little motion
_ASSUMED_RATE = 15.0


class Mark(NamedTuple):
    """A suspect place. `what` continues a sentence that begins with the episode."""

    kind: str
    episode: int
    step: int
    field: str
    what: str


class Pace(NamedTuple):
    """The steps in a second. If the source does not say, limits assume a rate, and messages give no time."""

    rate: float
    is_stated: bool

    @classmethod
    def of(cls, source: Source) -> "Pace":
        rate = stated_rate(source.attributes(0)) or stated_rate(source.origins[0].metadata)
        return cls(rate or _ASSUMED_RATE, rate is not None)

    def steps(self, seconds: float, least: int) -> int:
        return max(least, round(seconds * self.rate))

    def span(self, steps: float) -> str:
        """Such as `45 steps (1.5 s)`."""
        text = f"{steps:,.0f} steps"
        return f"{text} ({steps / self.rate:.1f} s)" if self.is_stated else text


def upper_quartile(values: Array) -> Array:
    """Along the last axis. Of three values or more it is never the largest, which may be the faulty one."""
    return np.asarray(np.quantile(values, 0.75, -1, method="lower"))


def fence(values: Array, spreads: float) -> Array:
    """The median along the last axis, plus some times its distance from the upper quartile."""
    middle = np.quantile(values, 0.5, -1, method="lower")
    return np.asarray(middle + spreads * (upper_quartile(values) - middle))
