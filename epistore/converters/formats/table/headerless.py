"""Tables whose columns have no names, or only numbers for names, and that `--row-layout` describes."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from epistore.converters.assembly.keys.row_guessing import (
    BLIND_GUESS,
    ends_in_flag,
    guessed_layout,
    warn_if_blind,
)
from epistore.converters.containers.tables.spreadsheet import NoHeader
from epistore.converters.containers.tables.table_files import Batch, batches
from epistore.converters.formats.table import driving
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account


def named_batches(path: Path, recipe: Recipe, account: Account) -> Iterator[Batch]:
    """A table's batches, under the names of its header, of `--columns` or of `--row-layout`."""
    try:
        found = batches(path, account, recipe.columns, recipe.encoding)
        first = next(found)
    except NoHeader as error:
        if "row_layout" not in recipe.changed() and (
            names := driving.known_columns(error.rows, recipe, account)
        ):
            return batches(path, account, names, recipe.encoding)
        width = max(map(len, error.rows), default=0)
        is_usual = ends_in_flag(error.rows) and width == sum(recipe.row_widths.values())
        if "row_layout" not in recipe.changed() and not is_usual:
            raise _with_guess(error, width) from None
        warn_if_blind(error.rows, recipe, account)
        return batches(path, account, _layout_names(recipe, width, account), recipe.encoding)
    if "row_layout" in recipe.changed() and all(name.isdigit() for name in first.frame.columns):
        return batches(path, account, _layout_names(recipe, first.frame.width, account), recipe.encoding)
    return chain([first], found)


def _with_guess(error: NoHeader, width: int) -> DataError:
    if width < 2:
        return error
    if names := driving.guessed_columns(error.rows):
        return DataError(
            error.cause,
            "Name them in order with --columns. The names below are only a guess: check them.",
            details=[", ".join(row)[:200] for row in error.rows[:3]],
            flags=["--columns", ",".join(names)],
        )
    error.details = [", ".join(row)[:200] for row in error.rows[:3]]
    error.remedy = (
        "Name each column in order with --columns, as for a gamepad's log, "
        f"or groups of them with --row-layout, as NAME:WIDTH pairs. {BLIND_GUESS}"
    )
    error.flags = ["--row-layout", guessed_layout(error.rows, width)]
    return error


def _layout_names(recipe: Recipe, width: int, account: Account) -> list[str]:
    layout = recipe.row_widths
    if sum(layout.values()) != width:
        raise DataError(
            f"it has {width} columns, but the layout {recipe.row_layout} has {sum(layout.values())}.",
            "Describe them with --row-layout, as NAME:WIDTH pairs in order.",
        )
    account.note(f"The columns have no header, and are read as {recipe.row_layout}.")
    names = []
    for name, count in layout.items():
        names += [name] if count == 1 else [f"{name}_{place}" for place in range(count)]
    return names
