"""Whether the parts of a bundle have their own times, and which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles
from epistore.converters.assembly.cameras.source import Camera
from epistore.converters.assembly.cutting import is_episode_id, is_mark
from epistore.converters.containers import compression
from epistore.converters.formats.parts import names, reading
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.timed import pairing
from epistore.converters.formats.parts.timed.sheets import Sheet, read_sheet
from epistore.schemas.errors import DataError, EpistoreError
from epistore.schemas.fields import role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account

_FLAGS = ("rate", "reference", "align", "split_gap", "time_unit")
_LARGEST_GUESS = 128 << 20  # bytes of a file that is read on the mere chance that it is a stream
_TIME_IN_HEADER = re.compile(
    rb"time|stamp|elapsed|millis|micros|(?<![a-z])(t|ts|secs?|seconds)(?![a-z])", re.I
)


class Film(NamedTuple):
    """A camera, with the name of its field."""

    part: Part
    clip: Clip
    name: str
    field: str


@dataclass
class Inventory:
    """`tables` have values and times, and `lists` only times."""

    tables: list[Sheet]
    lists: list[Sheet]
    films: list[Film]
    left_out: list[Film]


def is_asked_for(recipe: Recipe) -> bool:
    return not recipe.changed().keys().isdisjoint(_FLAGS)


def inventory(bundle: Bundle, recipe: Recipe) -> Inventory | None:
    """None where rows and frames go one to one, or the files are not one episode with times."""
    is_asked = is_asked_for(recipe)
    parts = [part for part in bundle.parts if (part.is_data or part.only_times) and not part.steps]
    if any(part.steps for part in bundle.parts) or not (is_asked or any(map(_may_have_times, parts))):
        return None
    if not is_asked and any(part.path.stat().st_size > _LARGEST_GUESS for part in parts):
        return None
    sheets, faults = _read(parts, recipe)
    lists = [own for own in sheets if own.stamps is not None and not own.measurements]
    lists = [own for own in lists if own.pictures or all(v.dtype != object for v in own.columns.values())]
    others = [own for own in sheets if own.measurements]
    films = _films(bundle, others, recipe)
    wanted = [film for film in films if recipe.needs(film.field, film.name)]
    lengths = {own.length for own in others} | {len(film.clip) for film in wanted}
    has_finals = not wanted and max(lengths, default=0) - min(lengths, default=0) == 1
    if not is_asked and (len(lengths) < 2 or (has_finals and _start_together(others))):
        return None
    for own in others:
        if own.stamps is None and (listed := pairing.list_for(own.part.key, own.length, lists)):
            own.stamps, own.stamps_name = listed.stamps, listed.stamps_name
    tables = [own for own in others if own.stamps is not None]
    lacks_times = any(names.role_word(own.part.key) for own in others if own.stamps is None)
    if not tables or lacks_times or any(map(_has_several_episodes, tables)):
        return None
    if any(_is_gamepad_log(own, recipe) for own in tables):
        return None
    if faults:
        raise faults[0]
    return Inventory(tables, lists, wanted, [film for film in films if film not in wanted])


def _is_gamepad_log(sheet: Sheet, recipe: Recipe) -> bool:
    """Its own format aligns such a log with its video."""
    if names.stem_and_suffix(sheet.part.path)[1] not in reading.TABLES or not sheet.has_header:
        return False
    from epistore.converters.formats.gamepad.evidence import is_gamepad_log
    from epistore.converters.formats.table.reading import TableReader

    first_rows = TableReader(sheet.part.path, recipe, Account()).first.frame
    return is_gamepad_log(first_rows, "action" in map(role_of, sheet.fields.values()), recipe)


def _may_have_times(part: Part) -> bool:
    """By its name or its first line, so that other recordings are not read twice."""
    suffix = names.stem_and_suffix(part.path)[1]
    if names.names_times(part.key) or suffix in (".parquet", ".npz"):
        return True
    try:
        return suffix in (*reading.TABLES, *reading.JSON) and bool(
            _TIME_IN_HEADER.search(compression.head(part.path))
        )
    except (DataError, OSError):
        return False


def _read(parts: Sequence[Part], recipe: Recipe) -> tuple[list[Sheet], list[DataError]]:
    """The files that can be read, and the faults of the others that seem to be streams."""
    sheets, faults = [], []
    for part in parts:
        try:
            sheets.append(read_sheet(part, recipe))
        except DataError as error:
            if _may_have_times(part):
                faults.append(error)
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
                films.append(Film(part, clip, name, Camera(name, [clip]).field_name(recipe)))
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
