"""The shape of causal contexts, and the fields that steer them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.windows import WindowSpec, whole_number

STEERING = ("valid", "continuity_id", "segment_id", "segment_accepted", "generations")
LANGUAGE = {"task": "task_index", "subtask": "subtask_index"}  # a text, and the field that numbers it


@dataclass(frozen=True)
class ContextSpec:
    """Both lengths count the anchor step.

    `uniform_over` is what a draw is uniform over: the episodes that have a usable step, or all such steps.
    """

    history_length: int = 2
    prediction_horizon: int = 64
    sampling_mode: Literal["episode", "segment"] = "episode"
    generations: tuple[int, ...] | None = None
    uniform_over: Literal["episodes", "steps"] = "episodes"

    def __post_init__(self) -> None:
        for name in ("history_length", "prediction_horizon"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        for name, known in (
            ("sampling_mode", ("episode", "segment")),
            ("uniform_over", ("episodes", "steps")),
        ):
            if getattr(self, name) not in known:
                raise unknown_name(name, str(getattr(self, name)), known)
        if (given := self.generations) is not None:
            if not isinstance(given, Iterable) or not (listed := list(given)):
                raise UsageError(
                    f"generations is {given!r}.", "Pass a tuple such as (3, 4), or None for all."
                )
            object.__setattr__(
                self, "generations", tuple(whole_number("a generation", g, None) for g in listed)
            )

    @property
    def window(self) -> WindowSpec:
        """One window for each step, with that step in the anchor's slot."""
        before, after = self.history_length - 1, self.prediction_horizon - 1
        return WindowSpec(before + 1 + after, before, after)
