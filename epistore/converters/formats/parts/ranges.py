"""A file that gives the first and last step of each episode, as CALVIN's `ep_start_end_ids.npy` does."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from epistore.converters.formats.parts import reading
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe

_NAME = re.compile(r"(ep|episode|traj|trajectory)s?_(start_end|ranges?|bounds)\w*\.npy", re.IGNORECASE)


def ranges_among(files: Iterable[Path]) -> Path | None:
    return next((file for file in files if _NAME.fullmatch(file.name)), None)


def episode_of_each(numbers: Sequence[int], file: Path, recipe: Recipe) -> list[int]:
    """For the rising numbers of the steps' files, their episodes. The ranges must hold just those steps."""
    ranges = np.asarray(reading.read(file, recipe).value)
    remedy = "Restore the missing steps or mend this file. Without it, the steps are one episode."
    if ranges.shape[1:] != (2,) or ranges.dtype.kind not in "iu":
        raise DataError("it is not a first and a last step for each episode.", remedy, file=file)
    episodes: list[int] = []
    for episode, (first, last) in enumerate(sorted(ranges.tolist())):
        count = last - first + 1
        own = list(numbers[len(episodes) : len(episodes) + count])
        if len(own) != count or own != list(range(first, last + 1)):
            raise DataError(f"the files do not match its episode from {first} to {last}.", remedy, file=file)
        episodes += [episode] * count
    if len(episodes) < len(numbers):
        raise DataError(f"step {numbers[len(episodes)]} is in none of its episodes.", remedy, file=file)
    return episodes
