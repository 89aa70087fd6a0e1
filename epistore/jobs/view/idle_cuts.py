"""Trying out a cut under `--trim-idle`, which `convert` applies after it."""

from functools import partial

import msgspec
import numpy as np

from epistore.jobs.executors.local import Executor
from epistore.jobs.transforms.episodes.unreadable import find_unreadable
from epistore.jobs.transforms.pipeline import apply_recipe
from epistore.schemas.edits import EditsFile
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source


def check_idle_cut(scanned: Source, recipe: Recipe, edits: EditsFile, number: int, marked: Ints) -> None:
    """Refuses a cut in a pause, whose rest would go too. `marked` has the source's steps that should stay.

    What counts as idle depends on all episodes, so the whole recipe is applied.
    """
    with Executor(1) as executor:
        edited = msgspec.structs.replace(recipe, edits=edits)
        episodes = apply_recipe(scanned, edited, partial(find_unreadable, executor)).episodes
    positions = np.flatnonzero(episodes.numbers == number)
    if not len(positions):  # it is dropped
        return
    position = int(positions[0])
    length = int(episodes.lengths[position])
    first, last = episodes.source_step(position, 0), episodes.source_step(position, length - 1)
    if (first, length) != (marked[0], len(marked)):
        raise UsageError(
            f"this cut lies in a pause, so --trim-idle would keep only the steps {first} to {last}.",
            "Cut where the episode moves, or run view without --trim-idle.",
        )
