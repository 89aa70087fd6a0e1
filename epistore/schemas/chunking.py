"""What statistics of actions were fitted on, where that is not the plain column."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec

from epistore.schemas.errors import UsageError
from epistore.schemas.windows import WindowSpec, whole_number

Dimensions = str | int | Iterable[int] | None
Pooling = Literal["repeat", "complete", "per-offset", "windows"]


class ActionChunks(msgspec.Struct, frozen=True):
    """The actions in all slots of all windows, with the state of slot `anchor` taken from `delta`."""

    window: WindowSpec
    anchor: int = 0
    delta: tuple[int, ...] = ()
    state_keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.delta:
            return f"chunks of {self.window.length} with no deltas"
        states = ", ".join(self.state_keys)
        return f"chunks of {self.window.length} with deltas on {spell(self.delta)} from {states}"


Chunking = ActionChunks  # the name in the pickles of normalizers that checkpoints hold


def dimensions(option: str, given: Dimensions, width: int) -> tuple[int, ...]:
    """From `all`, text such as `0-5,7-12`, or numbers."""
    if given is None:
        return ()
    if isinstance(given, str):
        if given.strip().lower() == "all":
            return tuple(range(width))
        if re.fullmatch(r"-\d{1,6}", given):
            return dimensions(option, int(given), width)
        spans = [_span(part) for part in given.split(",")]
        if not all(spans):
            raise UsageError(f"{option} is '{given}'.", "Give 'all', or dimensions such as 0-5,7-12.")
        given = [number for span in spans for number in span]
    listed = given if isinstance(given, Iterable) else [given]
    numbers = sorted({whole_number(f"a dimension of {option}", number, None) for number in listed})
    if outside := [number for number in numbers if not -width <= number < width]:
        raise UsageError(f"{option} names dimension {outside[0]}, but the action's are 0 to {width - 1}.")
    return tuple(sorted({number % width for number in numbers}))


def _span(text: str) -> range:
    """The numbers of `3` or `0-5`. Any other text has none."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?", text)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)


def spell(numbers: tuple[int, ...]) -> str:
    """The inverse of `dimensions`."""
    firsts = [n for n in numbers if n - 1 not in numbers]
    lasts = [n for n in numbers if n + 1 not in numbers]
    return ",".join(f"{a}-{b}" if b > a else str(a) for a, b in zip(firsts, lasts, strict=True))
