"""Whether the parts of a bundle have their own times, and which."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles
from epistore.converters.assembly.cameras.source import Camera
from epistore.converters.assembly.ends.cutting import is_episode_id, is_mark
from epistore.converters.formats.parts import names, reading
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.timed import pairing
from epistore.converters.formats.parts.timed.fields import names_command
from epistore.converters.formats.parts.timed.files import read_around, read_sheets
from epistore.converters.formats.parts.timed.sheets import Sheet
from epistore.converters.formats.parts.timed.signs import may_have_times
from epistore.schemas.errors import DataError, EpistoreError
from epistore.schemas.fields import Ints, role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

_FLAGS = ("rate", "reference", "align", "split_gap", "time_unit")
_LARGEST_GUESS = 128 << 20  # bytes of a file that is read on the mere chance that it is a stream


class Film(NamedTuple):
    """A camera, with the name of its field."""

    clip: Clip
    name: str
    field: str


@dataclass
class Inventory:
    """`tables` have values and times, and `lists` only times."""

    tables: list[Sheet]
    lists: list[Sheet]
    films: list[Film]


def is_asked_for(recipe: Recipe) -> bool:
    return not recipe.changed().keys().isdisjoint(_FLAGS)


def inventory(bundle: Bundle, recipe: Recipe, among_timed: bool) -> Inventory | None:
    """None where rows and frames go one to one, or the files are not one episode with times."""
    is_asked = is_asked_for(recipe)
    if any(part.steps for part in bundle.parts):
        return None
    parts = [part for part in bundle.parts if part.is_data or part.only_times]
    if not (is_asked or "timestamp" in recipe.mapping.values() or any(map(may_have_times, bundle.parts))):
        return None
    if not is_asked and any(part.path.stat().st_size > _LARGEST_GUESS for part in parts):
        return None
    sheets, faults = _read(parts, recipe)
    if faults and _can_only_be_streams(bundle, sheets, recipe):
        raise faults[0]
    lists = [own for own in sheets if own.stamps is not None and not own.measurements]
    lists = [own for own in lists if own.pictures or all(v.dtype != object for v in own.columns.values())]
    others = [own for own in sheets if own.measurements and not own.part.is_metadata]
    films = [film for film in _films(bundle, others, recipe) if recipe.needs(film.field, film.name)]
    if not (is_asked or among_timed) and _go_row_by_row(others, lists, films, recipe):
        return None
    _give_times(others, lists)
    tables = [own for own in others if own.stamps is not None]
    lacks_times = any(names.role_word(own.part.key) for own in others if own.stamps is None)
    if not tables or lacks_times or any(map(_has_several_episodes, tables)):
        return None
    if any(_is_gamepad_log(own, recipe) for own in tables):
        return None
    if faults:
        raise faults[0]
    return Inventory(tables, lists, films)


def _can_only_be_streams(bundle: Bundle, sheets: Sequence[Sheet], recipe: Recipe) -> bool:
    """Whether several files have times, and only the name of one tells the action. None can be read alone."""
    data = bundle.data
    if len(data) < 2 or not all(map(may_have_times, data)) or not any(names_command(own.key) for own in data):
        return False
    for sheet in sheets:
        fields = [*sheet.fields.values(), *sheet.unread]
        has_action = any(role_of(name) == "action" or recipe.is_action_key(name) for name in fields)
        if has_action or _is_gamepad_log(sheet, recipe):
            return False
    return True


def _give_times(sheets: Sequence[Sheet], lists: Sequence[Sheet]) -> None:
    for own in sheets:
        if own.stamps is None and (listed := pairing.list_for(own.part.key, own.length, lists)):
            own.stamps, own.stamps_name = listed.stamps, listed.stamps_name


def _go_row_by_row(
    sheets: Sequence[Sheet], lists: Sequence[Sheet], films: Sequence[Film], recipe: Recipe
) -> bool:
    """Whether the parts were written in one loop, going by their lengths, names and times."""
    lengths = {own.length for own in sheets} | {len(film.clip) for film in films}
    if len(lengths) > 1:
        return not films and max(lengths) - min(lengths) == 1 and _start_together(sheets)
    roles: set[str] = {role_of(name) for own in sheets for name in own.fields.values()}
    roles |= {names.role_in(own.part.key) or "other" for own in sheets}
    if "action" not in roles and any(names_command(own.part.key) for own in sheets):
        return False
    try:
        _give_times(sheets, lists)
        times = [own.times(recipe) for own in sheets if own.stamps is not None]
        stated = [pairing.stated_times(film.name, film.clip, lists, recipe) for film in films]
    except DataError:  # times that cannot be read are columns like any other
        return True
    times += [own[1] for own in stated if own]
    return not any(_are_out_of_step(times[0].nanoseconds, own.nanoseconds) for own in times[1:])


def _are_out_of_step(first: Ints, second: Ints) -> bool:
    """Whether two streams on one clock are often a whole row apart."""
    if len(first) != len(second) or len(first) < 2 or first[0] > second[-1] or second[0] > first[-1]:
        return False
    return bool(np.quantile(np.abs(first - second), 0.9) >= np.median(np.diff(first)) > 0)


def _is_gamepad_log(sheet: Sheet, recipe: Recipe) -> bool:
    """Its own format aligns such a log with its video."""
    path = sheet.part.path
    if names.stem_and_suffix(path)[1] not in reading.TABLES or not reading.is_headed(path):
        return False
    from epistore.converters.formats.gamepad.evidence import is_gamepad_log
    from epistore.converters.formats.table.reading import TableReader

    first_rows = TableReader(path, recipe, Account()).first.frame
    return is_gamepad_log(first_rows, "action" in map(role_of, sheet.fields.values()), recipe)


def _read(parts: Sequence[Part], recipe: Recipe) -> tuple[list[Sheet], list[DataError]]:
    """What can be read of the files, and the faults of those that seem to be streams."""
    sheets, faults = [], []
    for part in parts:
        try:
            sheets += read_sheets(part, recipe)
        except DataError as error:
            if may_have_times(part) and not part.is_metadata:
                sound, remaining = read_around(error, part, recipe)
                sheets += sound
                faults += remaining
    return sheets, faults


def _films(bundle: Bundle, sheets: Sequence[Sheet], recipe: Recipe) -> list[Film]:
    """Not the pictures that a table names beside its values, which go with its rows."""
    named = {name for sheet in sheets for name in sheet.pictures}
    films = []
    for part in bundle.parts:
        clip = part.clip
        if clip is None or (isinstance(clip, PictureFiles) and not named.isdisjoint(clip.names)):
            continue
        try:
            if len(clip) > 1:
                name = names.camera_in(part.key)
                films.append(Film(clip, name, Camera(name, [clip]).field_name(recipe)))
        except EpistoreError:  # it is reported with the cameras that have no times
            continue
    return films


def _start_together(sheets: Sequence[Sheet]) -> bool:
    """Whether the files that have times agree on their first ones, as when one adds a last observation."""
    stamps = [own.stamps for own in sheets if own.stamps is not None]
    return all(np.array_equal(own[:2], stamps[0][:2]) for own in stamps)


def _has_several_episodes(sheet: Sheet) -> bool:
    for own, values in sheet.columns.items():
        if is_episode_id(own) and (values != values[0]).any():
            return True
        if is_mark(sheet.fields[own], own) and values.dtype != object and (values[:-1] > values[1:]).any():
            return True
    return False
