"""Packing a gamepad's buttons and sticks into one action."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Field

BUTTONS = (
    *("BACK", "DPAD_DOWN", "DPAD_LEFT", "DPAD_RIGHT", "DPAD_UP", "EAST", "GUIDE", "LEFT_SHOULDER"),
    *("LEFT_THUMB", "LEFT_TRIGGER", "NORTH", "RIGHT_BOTTOM", "RIGHT_LEFT", "RIGHT_RIGHT", "RIGHT_SHOULDER"),
    *("RIGHT_THUMB", "RIGHT_TRIGGER", "RIGHT_UP", "SOUTH", "START", "WEST"),
)
AXES = ("j_left_x", "j_left_y", "j_right_x", "j_right_y")
LAYOUTS = ("buttons-first", "sticks-first")
DEAD_ZONE = 0.1


class Packing(NamedTuple):
    """The order of a packed action's columns."""

    buttons: tuple[str, ...]
    layout: str

    @classmethod
    def of(cls, fields: Mapping[str, Field]) -> "Packing | None":
        """What the action's column names say, if it is a gamepad's."""
        columns = (fields["action"].columns or ()) if "action" in fields else ()
        if columns[-4:] == AXES:
            return cls(columns[:-4], "buttons-first")
        return cls(columns[4:], "sticks-first") if columns[:4] == AXES else None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.buttons + AXES if self.layout == "buttons-first" else AXES + self.buttons

    @property
    def places(self) -> tuple[slice, slice]:
        return places(len(self.buttons), self.layout)

    def idle(self, packed: Array) -> Array:
        """The steps in which no button is down and both sticks rest."""
        buttons, sticks = self.places
        pressed = (packed[:, buttons] > 0.5).any(1)
        moved = (abs(2 * packed[:, sticks] - 1) > DEAD_ZONE).any(1)
        return np.asarray(~(pressed | moved))


def places(num_buttons: int, layout: str) -> tuple[slice, slice]:
    """The columns of the buttons, and of the four axes."""
    if layout not in LAYOUTS:
        raise unknown_name("layout", str(layout), LAYOUTS)
    if layout == "buttons-first":
        return slice(0, num_buttons), slice(num_buttons, num_buttons + 4)
    return slice(4, num_buttons + 4), slice(0, 4)


def pack_gamepad(
    buttons: ArrayLike, j_left: ArrayLike, j_right: ArrayLike, layout: str = "buttons-first"
) -> Array:
    """Packs a gamepad's controls into one action. A value outside its range is an error.

    Args:
        buttons: [..., n] in 0 ... 1.
        j_left: The left stick, [..., 2] in -1 ... 1.
        j_right: The right stick, likewise.
        layout: "buttons-first" or "sticks-first".

    Returns:
        float32 [..., n + 4] in 0 ... 1, with each axis as (v + 1) / 2.

    Example:
        >>> pack_gamepad([1, 0], [0, 0], [-1, 1]).tolist()
        [1.0, 0.0, 0.5, 0.5, 0.0, 1.0]
    """
    down, left, right = (np.asarray(values, np.float64) for values in (buttons, j_left, j_right))
    if not down.ndim or not left.shape == right.shape == (*down.shape[:-1], 2):
        shapes = f"buttons {down.shape}, j_left {left.shape} and j_right {right.shape}"
        cause = f"expected buttons [..., n] and sticks [..., 2] for the same steps, but got {shapes}."
        raise UsageError(cause)
    for name, values, low in (("buttons", down, 0), ("j_left", left, -1), ("j_right", right, -1)):
        inside = (values >= low) & (values <= 1)
        if not inside.all():
            cause = f"{name} must be within {low} ... 1, but has {values[~inside][0]}."
            raise UsageError(cause, "Scale it first.")
    packed = np.empty((*down.shape[:-1], down.shape[-1] + 4), np.float32)
    for_buttons, for_sticks = places(down.shape[-1], layout)
    packed[..., for_buttons] = down
    packed[..., for_sticks] = (np.concatenate([left, right], -1) + 1) / 2
    return packed


def unpack_gamepad(
    packed: ArrayLike, num_buttons: int = len(BUTTONS), layout: str = "buttons-first"
) -> dict[str, Array]:
    """The inverse of `pack_gamepad`, also for a model's output.

    Args:
        packed: Actions [..., width]. Columns after the first `num_buttons + 4` are padding, and are ignored.
        num_buttons: The number of buttons.
        layout: "buttons-first" or "sticks-first".

    Returns:
        float32 `j_left` and `j_right` [..., 2], clipped to -1 ... 1, and `buttons` [..., num_buttons],
        which are 1 where the value is above 0.5 and otherwise 0.
    """
    values = np.asarray(packed, np.float32)
    if not values.ndim or values.shape[-1] < num_buttons + 4:
        cause = f"{num_buttons} buttons need a width of {num_buttons + 4}, but the shape is {values.shape}."
        raise UsageError(cause)
    for_buttons, for_sticks = places(num_buttons, layout)
    sticks = np.clip(2 * values[..., for_sticks] - 1, -1, 1)
    buttons = (values[..., for_buttons] > 0.5).astype(np.float32)
    return {"j_left": sticks[..., :2], "j_right": sticks[..., 2:], "buttons": buttons}
