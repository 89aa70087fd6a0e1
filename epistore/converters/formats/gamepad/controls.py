"""One table's columns as checked buttons, sticks and further fields."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from epistore.converters.assembly.keys.naming import head_of, mapped, usual_name
from epistore.converters.containers.tables import columnar
from epistore.converters.containers.tables.cells import first_non_number
from epistore.converters.formats.gamepad import names
from epistore.prep.actions.gamepad import AXES
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import listing

_USUAL_RANGES = (
    (0, 255, "0:255"),
    (-128, 127, "127"),
    (0, 1023, "0:1023"),
    (0, 65535, "0:65535"),
    (-32768, 32767, "32767"),
)
_MEND = "Mend the row, or leave the log out with --skip-bad."


@dataclass
class Controls:
    """`buttons` [n, rows] are booleans unless a trigger is analog. `sticks` [rows, 4] are packed already."""

    buttons: Array
    sticks: Array
    fields: dict[tuple[str, str], Array] = field(default_factory=dict)
    games: pl.Series | None = None
    episodes: pl.Series | None = None


def read_controls(frame: pl.DataFrame, recipe: Recipe, account: Account) -> Controls:
    columns = {leaf.name: leaf for column in frame for leaf in columnar.leaves(column)}
    buttons = names.button_names(recipe.buttons)
    found = _find_controls(columns, buttons, recipe)
    told = recipe.columns or recipe.map or recipe.buttons or recipe.format
    if not (names.is_convincing(found) or (told and found.keys() - {names.GAME, names.EPISODE})):
        raise UnrelatedFile(
            f"none of its columns is a gamepad's button or stick: {listing(columns, 12)}.",
            "Name them with --map, such as --map jump=SOUTH --map move_x=j_left_x, or all with --columns.",
        )
    down = [
        _button(name, columns[found[name]], recipe) if name in found else np.zeros(len(frame), bool)
        for name in buttons
    ]
    controls = Controls(np.array(down), _sticks(found, columns, len(frame), recipe, account))
    controls.games = columns.get(found.get(names.GAME, ""))
    controls.episodes = columns.get(found.get(names.EPISODE, ""))
    account.understood |= set(columns)
    renamed = [f"{name} as {control}" for control, name in found.items() if name.lower() != control.lower()]
    if renamed:
        account.note(f"Columns are read as: {', '.join(renamed)}.")
    taken = {column for control, column in found.items() if control != names.EPISODE}
    for name in (name for name in columns if name not in taken):
        if recipe.needs(own := _field_name(name, recipe), name):
            controls.fields[own, name] = columnar.to_numpy(columns[name])
        else:
            account.left_out[own] = name
    if others := [name for _, name in controls.fields if name not in found.values()]:
        account.note(f"Columns that are no control are kept as fields: {listing(others, 20)}.")
    return controls


def _find_controls(columns: dict[str, pl.Series], buttons: tuple[str, ...], recipe: Recipe) -> dict[str, str]:
    """For each control that the table has, its column."""
    chosen = recipe.mapping
    for source, target in recipe.mapping.items():  # a struct, named as a whole
        chosen |= {name: target + name[len(source) :] for name in columns if name.startswith(f"{source}/")}
    found = dict(names.assign(tuple(columns), buttons, tuple(chosen.items())))
    for stick in [stick for stick in names.STICKS if stick in found]:
        dtype = columns[found[stick]].dtype
        if dtype.is_integer() or dtype == pl.Boolean:  # a stick's name on a single number is its click
            click, column = f"{stick.removeprefix('j_').upper()}_THUMB", found.pop(stick)
            if click in buttons:
                found.setdefault(click, column)
    return found


def _field_name(column: str, recipe: Recipe) -> str:
    usual = usual_name(column)
    name = mapped(column, recipe.mapping) or (usual if usual in ("reward", "done") else None) or column
    return f"source_{name}" if head_of(name) in ("action", "obs", "rtg") and name == column else name


def _numbers(column: pl.Series) -> Array:
    if column.dtype == pl.String and not column.has_nulls() and len(column):
        row = first_non_number(column)
        raise DataError(
            f"expected a number, but found {column[row]!r:.60}.", _MEND, field=column.name, row=row
        )
    if column.has_nulls():
        raise DataError("a value is null or empty.", _MEND, field=column.name, row=column.is_null().arg_max())
    values = columnar.to_numpy(column.cast(pl.Float64) if column.dtype == pl.Decimal else column, _MEND)
    if values.dtype == object and len(values):
        raise DataError(f"expected numbers, but its type is {column.dtype}.", _MEND, field=column.name)
    return values if len(values) else np.zeros(0)


def _button(name: str, column: pl.Series, recipe: Recipe) -> Array:
    values = _numbers(column)
    if values.size != len(values):
        raise DataError(
            f"expected one number for {name}, but found a list.",
            "Rename it with --map.",
            field=column.name,
            row=0,
        )
    values = values.ravel()
    if values.dtype == bool:
        return values
    if name.endswith("_TRIGGER"):
        values = _scaled(values, recipe.trigger_range, column.name, "--trigger-range", "0:255")
    if not ((down := values == 1) | (values == 0)).all():
        if name.endswith("_TRIGGER"):
            return values.astype(np.float32)
        row = int((~down & (values != 0)).argmax())
        remedy = f"If the column is no button, give it another name with --map '{column.name}=NAME'."
        raise DataError(f"{name} must be 0 or 1, but is {values[row]}.", remedy, field=column.name, row=row)
    return np.asarray(down)


def _sticks(
    found: dict[str, str], columns: dict[str, pl.Series], rows: int, recipe: Recipe, account: Account
) -> Array:
    sticks, absent = np.full((rows, 4), 0.5, np.float32), set(AXES)
    for control in (control for control in (*names.STICKS, *AXES) if control in found):
        axes, name = [axis for axis in AXES if axis.startswith(control)], found[control]
        if not absent.issuperset(axes):
            raise DataError(
                f"another column has {control} too.", f"Rename one with --map '{name}=NAME'.", field=name
            )
        values, first = _numbers(columns[name]), AXES.index(axes[0])
        if values.size != rows * len(axes):
            expected = "[x, y]" if len(axes) == 2 else "one number"
            raise DataError(
                f"expected {expected}, but a row has {values[0].size} values.", _MEND, field=name, row=0
            )
        scaled = _scaled(values, recipe.stick_range, name, "--stick-range", "32767 or --stick-range 0:255")
        sticks[:, first : first + len(axes)] = scaled.reshape(rows, len(axes))
        absent -= set(axes)
    if absent:
        account.note(f"Axes with no column are stored as centred: {listing(sorted(absent))}.")
    return sticks


def _likely_range(values: Array, flag: str) -> list[str]:
    """The flag for the narrowest range of a usual device that whole numbers fit and use half of."""
    if (values == np.round(values)).all():
        least, most = float(values.min()), float(values.max())
        for low, high, spelling in _USUAL_RANGES:
            if low <= least and most <= high < 2 * max(most, -least):
                return [flag, spelling]
    return []


def _scaled(values: Array, limits: tuple[float, float], column: str, flag: str, example: str) -> Array:
    """`limits` mapped to 0 and 1. The extra step that signed integers have below counts as full."""
    low, high = limits
    floor = low - 1 if low == -high and high > 1 and (high + 1) % 128 == 0 else low
    if values.size and not floor <= values.min() <= values.max() <= high:
        place = np.argwhere(~((values >= floor) & (values <= high)))[0]
        value = values[tuple(place)]
        remedy = (
            f"Give the range of the raw values, such as {flag} {example}." if np.isfinite(value) else _MEND
        )
        cause = f"{value:g} is outside {low:g} ... {high:g}."
        raise DataError(cause, remedy, field=column, row=int(place[0]), flags=_likely_range(values, flag))
    if limits == (0, 1):
        return values
    return np.asarray(np.maximum(values.astype(np.float64, copy=False) - low, 0) / (high - low))
