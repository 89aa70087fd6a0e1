"""From the steps that the page shows to those of the source, which an edits file counts, and back."""

from dataclasses import dataclass

import numpy as np

from epistore.schemas.episodes import Episodes, strided
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.options.edits import field_shifts
from epistore.schemas.recipe import Recipe

_NEARBY = 30  # steps on each side, among which a start that works is sought


@dataclass(frozen=True)
class ShownSteps:
    """The steps of one episode on the page.

    `convert` cuts before it shifts, so a cut must leave the steps that `--shift` takes from each end.

    Attributes:
        in_source: For each step, the source's step that it shows.
        head: The steps that `--shift` takes from the start.
        tail: The steps that it takes from the end.
    """

    in_source: Ints
    head: int
    tail: int

    @classmethod
    def of(cls, episodes: Episodes, position: int, recipe: Recipe) -> "ShownSteps":
        in_source = np.arange(episodes.lengths[position])
        if episodes.first_steps is not None and episodes.strides is not None:
            in_source = episodes.first_steps[position] + strided(in_source, episodes.strides[position])
        shifts = [0, *field_shifts(recipe.shift).values()]
        return cls(in_source, -min(shifts), max(shifts))

    def __len__(self) -> int:
        return len(self.in_source)

    def source_start(self, start: int | None) -> int | None:
        if not start:
            return None
        return int(self.in_source[start]) - self.head

    def source_stop(self, stop: int | None) -> int | None:
        if stop is None or stop == len(self):
            return None
        return int(self.in_source[stop]) + self.tail

    def shown_start(self, start: int | None) -> int | None:
        if start is None:
            return None
        return int(self.in_source.searchsorted(start + self.head))

    def shown_stop(self, stop: int | None) -> int | None:
        if stop is None:
            return None
        return int(self.in_source.searchsorted(stop - self.tail))

    def check_start(self, start: int, stop: int) -> None:
        """Refuses a start from which `--resample` would pick other steps than those that are shown."""
        if self._repeats_from(start, stop):
            return
        nearby = range(max(0, start - _NEARBY), min(stop, start + _NEARBY))
        by_distance = sorted(nearby, key=lambda step: abs(step - start))
        nearest = next((step for step in by_distance if self._repeats_from(step, stop)), 0)
        raise UsageError(
            f"from step {start} on, --resample would keep other steps than these.",
            f"Start at step {nearest}, or run view without --resample to cut at any step.",
        )

    def _repeats_from(self, start: int, stop: int) -> bool:
        """Whether the gaps between the steps from `start` on, and after the last, are those from 0 on."""
        gaps = np.diff(self.in_source[start : stop + 1])
        return np.array_equal(gaps, np.diff(self.in_source[: len(gaps) + 1]))
