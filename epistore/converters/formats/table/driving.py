"""Driving logs with no header, whose rows are the names of pictures and then the controls."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from epistore.converters.assembly.cameras.columns import is_picture_name
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

Rows = Sequence[Sequence[str]]


class _Recorder(NamedTuple):
    """`row` matches the cells of one row, joined by tabs."""

    title: str
    row: re.Pattern[str]
    cameras: tuple[str, ...]
    controls: tuple[str, ...]
    others: tuple[str, ...] = ()


_NUMBER = r"\t[-+\d.eE]+"
_JOYSTICK = re.compile(rf"\d+({_NUMBER}){{2}}(\t[01]){{3}}")
_RECORDERS = (
    _Recorder(
        "Udacity's simulator",
        re.compile(rf"[^\t]*center_[^\t]*\t[^\t]*left_[^\t]*\t[^\t]*right_[^\t]*({_NUMBER}){{4}}"),
        ("center", "left", "right"),
        ("steering", "throttle", "brake"),
        ("speed",),
    ),
    _Recorder(
        "TensorKart",
        re.compile(rf"[^\t]*img_\d+\.png({_NUMBER}){{2}}(\t[01]){{3}}"),
        ("image",),
        ("stick_x", "stick_y", "A", "X", "RB"),
    ),
)


def known_columns(rows: Rows, recipe: Recipe, account: Account) -> list[str] | None:
    """The names of the columns, if the first rows are those of a recorder that is known."""
    for recorder in _RECORDERS:
        if 2 * sum(bool(recorder.row.fullmatch("\t".join(row))) for row in rows) > len(rows):
            is_chosen = recipe.action_keys or "action" in recipe.mapping.values()
            controls = [name if is_chosen else f"action.{name}" for name in recorder.controls]
            names = [*recorder.cameras, *controls, *recorder.others]
            account.note(
                f"The columns have no header, and are those of {recorder.title}: {', '.join(names)}."
            )
            return names
    return None


def guessed_columns(rows: Rows) -> list[str] | None:
    """TensorKart's older log, which numbers its frames; or else pictures, with all else as the action."""
    is_counted = [row[0] for row in rows] == [str(number) for number in range(len(rows))]
    if len(rows) > 1 and is_counted and all(_JOYSTICK.fullmatch("\t".join(row)) for row in rows):
        return ["frame", "j_left_x", "j_left_y", "A", "X", "RB"]
    if not rows or not any(map(is_picture_name, rows[0])):
        return None
    kinds = ["image" if is_picture_name(cell) else "action" for cell in rows[0]]
    return [
        kind if kinds.count(kind) == 1 else f"{kind}_{kinds[:place].count(kind)}"
        for place, kind in enumerate(kinds)
    ]
