"""The shape of demonstration windows."""

import contextlib
import operator
from typing import Any

import msgspec

from epistore.schemas.errors import UsageError


def whole_number(name: str, value: Any, least: int | None = 1) -> int:
    """`value` as an int, refusing booleans, fractions and values under `least`."""
    with contextlib.suppress(TypeError):
        number = operator.index(value)
        if not isinstance(value, bool) and (least is None or number >= least):
            return number
    bound = "" if least is None else f" of at least {least}"
    raise UsageError(f"{name} must be a whole number{bound}, but is {value!r}.")


class WindowSpec(msgspec.Struct, frozen=True):
    """Windows of `length` slots that may hang over an episode's edges by the two pads."""

    length: int
    pad_before: int
    pad_after: int

    @classmethod
    def padded(cls, length: int, pad_before: int, pad_after: int) -> "WindowSpec":
        """Clamps each pad to 0 ... length - 1, so that every window holds a real step."""
        return cls(length, *(max(0, min(pad, length - 1)) for pad in (pad_before, pad_after)))

    @classmethod
    def from_horizons(cls, pred_horizon: int, obs_horizon: int, action_horizon: int) -> "WindowSpec":
        length = whole_number("pred_horizon", pred_horizon)
        before = whole_number("obs_horizon", obs_horizon) - 1
        after = whole_number("action_horizon", action_horizon) - 1
        if obs_horizon > pred_horizon:
            raise UsageError(
                f"obs_horizon ({obs_horizon}) is longer than pred_horizon ({pred_horizon}).",
                "Observations are the first slots of a window: shorten the first or lengthen the second.",
            )
        return cls.padded(length, before, after)

    def length_for(self, steps: int) -> int:
        """The longest window with these pads that an episode of `steps` gives."""
        return steps + self.pad_before + self.pad_after

    @property
    def min_steps(self) -> int:
        """The shortest episode that gives a window."""
        return max(1, self.length - self.pad_before - self.pad_after)
