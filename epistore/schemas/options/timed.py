"""The options of recordings whose streams have their own times."""

import math
from typing import Literal

from epistore.schemas.errors import UsageError
from epistore.schemas.options.base import Options, Rule, option

_POSITIVE: Rule = (lambda value: 0 < value < math.inf, "above 0")


class TimedOptions(Options):
    title = "Timed streams (bags, and files with their own times)"

    rate: float | None = option(None, "Make this many rows a second.", "HZ", must=_POSITIVE)
    reference: str | None = option(
        None, "Make a row for each message of this stream. Default: the slowest camera.", "STREAM"
    )
    align: Literal["hold", "nearest", "linear"] = option(
        "hold", "hold (default), or nearest or linear, which look ahead.", "MODE"
    )
    max_age: float = option(0.5, "Warn of observations older than this.", "SECONDS", must=_POSITIVE)
    clock: Literal["log", "header"] = option(
        "log", "The times to go by: log (default) or header.", "CLOCK", title="ROS bags and MCAP"
    )
    split_gap: float | None = option(
        None, "End an episode where all streams pause for longer.", "SECONDS", must=_POSITIVE
    )
    time_unit: Literal["s", "ms", "us", "ns"] | None = option(
        None, "The unit of times in files that do not tell it: s, ms, us or ns.", "UNIT"
    )

    def __post_init__(self) -> None:
        if self.rate is not None and self.reference is not None:
            raise UsageError("--rate and --reference both say where the rows are.", "Give one of them.")
