"""Whether a table is a gamepad's log, or a step log whose columns only sound like one."""

import re
from collections.abc import Mapping

import polars as pl

from epistore.converters.containers.tables.cells import respelled
from epistore.converters.formats.gamepad import names
from epistore.prep.actions.gamepad import AXES
from epistore.prep.observations import is_bookkeeping
from epistore.schemas.recipe import Recipe

_OF_A_STICK = re.compile(r"stick|joy|thumb|analog|axis|gamepad|controller|^j_?(left|right)", re.IGNORECASE)
_GAMEPAD_OPTIONS = {"buttons", "stick_range", "trigger_range", "layout", "game", "videos"}


def is_gamepad_log(frame: pl.DataFrame, has_action: bool, recipe: Recipe) -> bool:
    """`frame` has the table's first rows, and `has_action` is whether some columns are called the action."""
    targets = {names.control_of(target) for target in recipe.mapping.values() if len(target) > 1}
    if recipe.changed().keys() & _GAMEPAD_OPTIONS or targets - {None, names.GAME, names.EPISODE}:
        return True
    controls = {column: names.control_of(column) for column in frame.columns if column not in recipe.mapping}
    found = {
        own: column for column, own in controls.items() if own and own not in (names.GAME, names.EPISODE)
    }
    axes = [column for own, column in found.items() if own in (*AXES, *names.STICKS)]
    if any(_OF_A_STICK.search(column) for column in axes):
        return True
    buttons = {own: column for own, column in found.items() if column not in axes}
    pressed = {own: column for own, column in buttons.items() if _is_button(own, frame[column])}
    if has_action or recipe.action_keys:
        if pressed != buttons or not buttons:
            return False
        return names.has_own_word(buttons) or bool(axes) or {"SOUTH", "EAST"} <= buttons.keys()
    places = [name for name in controls if name.lower() in ("x", "y") and not _is_button(name, frame[name])]
    if len(places) == 2 and pressed and not axes:  # where a player is, beside the keys that moved it
        return False
    if not axes and _are_arrow_keys(buttons) and _sensors(frame, controls) > 1:
        return False
    if not pressed and any(_has_third_axis(column, frame) for column in axes):
        return False
    if not (pressed or axes):  # such as a position in x and y
        return names.has_own_word(buttons)
    is_told = recipe.columns or recipe.map
    return names.is_convincing(found) or bool(is_told)


def _are_arrow_keys(buttons: Mapping[str, str]) -> bool:
    return all(own.startswith("DPAD_") for own in buttons) and not names.has_own_word(buttons)


def _sensors(frame: pl.DataFrame, controls: Mapping[str, str | None]) -> int:
    """How many columns are numbers that are neither keys nor bookkeeping."""
    others = [name for name, own in controls.items() if not own and not is_bookkeeping(name)]
    texts = [
        frame[name] for name in others if frame[name].dtype.is_numeric() or frame[name].dtype == pl.String
    ]
    numbers = [column.cast(pl.Float64, strict=False).drop_nulls() for column in texts]
    return sum(not column.is_in([0.0, 1.0]).all() for column in numbers)


def _is_button(control: str, column: pl.Series) -> bool:
    """Whether most of a column's values are those that the button can have."""
    if column.dtype == pl.String:
        column = respelled(column)
    elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        return False
    values = column.cast(pl.Float64, strict=False)
    fits = values.is_between(0, 1) if control.endswith("_TRIGGER") else values.is_in([0.0, 1.0])
    return 2 * fits.sum() >= len(values)


def _has_third_axis(axis: str, frame: pl.DataFrame) -> bool:
    return axis[-1] in "xX" and f"{axis[:-1]}z".lower() in map(str.lower, frame.columns)
