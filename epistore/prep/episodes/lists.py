"""Which episodes the entries of `--episodes` or `--exclude` stand for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.wording import choices


def matching(flag: str, entries: Sequence[str], names: Sequence[str], numbers: Ints, count: int) -> Array:
    """For each episode, whether a number, range, name or glob stands for it. Numbers are below `count`."""
    chosen = np.zeros(len(names), bool)
    for entry in entries:
        if wanted := range_of(flag, entry, count):
            chosen |= (wanted.start <= numbers) & (numbers < wanted.stop)
        elif any(named := [name == entry or fnmatchcase(name, entry) for name in names]):
            chosen |= named
        else:
            cause = f"{flag} has '{entry}', which is no number, range or name."
            raise UsageError(cause, choices(entry, names[:1000]))
    return chosen


def range_of(flag: str, entry: str, count: int) -> range | None:
    """`7`, `3-7` with both ends, or `3:8` as in Python."""
    if match := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", entry):
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
    elif match := re.fullmatch(r"(\d{0,18}):(\d{0,18})", entry):
        numbers = range(int(match[1] or 0), int(match[2] or count))
    else:
        return None
    if not numbers.start < numbers.stop <= count:
        raise UsageError(f"{flag} has '{entry}', but the episodes are 0 to {count - 1}.")
    return numbers
