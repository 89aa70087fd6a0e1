"""The shape of causal contexts, and the fields that steer them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.windows import WindowSpec, whole_number

STEERING = ("valid", "continuity_id", "segment_id", "segment_accepted", "generations")
LANGUAGE = {"task": "task_index", "subtask": "subtask_index"}  # a text, and the field that numbers it
_CHOICES = {"sampling_mode": ("episode", "segment"), "uniform_over": ("episodes", "steps")}


@dataclass(frozen=True)
class ContextSpec:
    """The shape of a context, and which steps may be its anchor.

    Args:
        history_length: Slots up to and including the anchor step.
        prediction_horizon: Slots from the anchor step on.
        sampling_mode: With "segment", a context stays within one accepted segment of its episode.
        generations: Uses only the steps whose field `generations` is one of these. None is all steps.
        uniform_over: What a draw is uniform over: the episodes that have a usable step, or all such steps.

    Example:
        >>> ContextSpec(history_length=2, prediction_horizon=8).window.length
        9
    """

    history_length: int = 2
    prediction_horizon: int = 64
    sampling_mode: Literal["episode", "segment"] = "episode"
    generations: tuple[int, ...] | None = None
    uniform_over: Literal["episodes", "steps"] = "episodes"

    def __post_init__(self) -> None:
        for name in ("history_length", "prediction_horizon"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        for name, known in _CHOICES.items():
            if getattr(self, name) not in known:
                raise unknown_name(name, str(getattr(self, name)), known)
        if self.generations is not None:
            listed = self.generations if isinstance(self.generations, Iterable) else ()
            numbers = tuple(whole_number("a generation", number, None) for number in listed)
            if not numbers:
                remedy = "Pass a tuple such as (3, 4), or None for all."
                raise UsageError(f"generations is {self.generations!r}.", remedy)
            object.__setattr__(self, "generations", numbers)

    @property
    def window(self) -> WindowSpec:
        """One window for each step, with that step in the anchor's slot."""
        before, after = self.history_length - 1, self.prediction_horizon - 1
        return WindowSpec(before + 1 + after, before, after)
