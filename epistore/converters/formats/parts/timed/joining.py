"""One episode from the tables and cameras of a folder, aligned by their times."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles
from epistore.converters.assembly.keys.naming import language
from epistore.converters.assembly.spool import Spool
from epistore.converters.assembly.timed.source import timed_source
from epistore.converters.assembly.timed.streams import Span, Stream
from epistore.converters.formats.parts.bundles import Bundle
from epistore.converters.formats.parts.joining import FORMAT, Joining
from epistore.converters.formats.parts.timed import pairing
from epistore.converters.formats.parts.timed.clocks import Times
from epistore.converters.formats.parts.timed.fields import Column, columns_of, label, lost_from_vector
from epistore.converters.formats.parts.timed.inventory import Film, Inventory, inventory, is_asked_for
from epistore.converters.formats.parts.timed.sheets import Sheet
from epistore.converters.formats.parts.timed.values import Pictures, Spooled, VideoFrames
from epistore.prep.alignment import SECOND, rate_of
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing


def join_by_time(context: ScanContext, bundle: Bundle, among_timed: bool = False) -> Joining | None:
    """None if the parts are not streams with their own times.

    `among_timed` says that other recordings were aligned, so that parts of one length are so by chance.
    """
    files = [part.path for part in bundle.data]
    place = bundle.folder if bundle.is_whole_folder else files[0]
    try:
        found = inventory(bundle, context.recipe, among_timed)
        source = _source(found, bundle.name, Origin(str(place), FORMAT), context) if found else None
    except DataError as error:
        return Joining(files, error.at(file=place))
    if found is None or source is None:
        return None
    return Joining(list(dict.fromkeys(sheet.part.path for sheet in (*found.tables, *found.lists))), source)


def _source(found: Inventory, name: str, origin: Origin, context: ScanContext) -> Source | None:
    recipe, account = context.recipe, Account()
    columns = columns_of(found.tables, recipe)
    acting = [own for own in columns if own.is_action(recipe)]
    observing = {own.sheet for own in columns if own.field.role == "observation"}
    recordings = {own.sheet for own in acting} & observing
    if len(recordings) > 1:
        return None
    is_certain = is_asked_for(recipe) or (bool(acting) and not recordings and len(found.tables) > 1)
    try:
        clocks = {label(sheet): sheet.times(recipe) for sheet in found.tables}
    except DataError:
        if is_certain or _has_timed_camera(found, recipe):
            raise
        return None
    spool, streams = Spool(context.scratch), []
    for column in columns:
        sheet, field, values = column
        if recipe.needs(field.name, field.source_name):
            is_measured = field.role == "other" and values.dtype.kind == "f" and not column.is_action(recipe)
            times = clocks[label(sheet)].nanoseconds
            streams.append(Stream(label(sheet), field, times, Spooled(spool, values), is_measured))
        else:
            account.left_out[field.name] = field.source_name
    for film in found.films:
        if timed := _camera_times(film, found, clocks, recipe, account):
            clip, clocks[film.name] = timed
            frames = Pictures(clip) if isinstance(clip, PictureFiles) else VideoFrames(clip)
            camera = clip.field(film.field).replace(source_name=film.name)
            streams.append(Stream(film.name, camera, clocks[film.name].nanoseconds, frames))
            account.companions.update([str(clip.path), *film.clip.files()])
    has_cameras = len(clocks) > len(found.tables)
    if not (is_certain or has_cameras or _are_simultaneous(found.tables, clocks)):
        return None
    _check_action(columns, recipe)
    _tell(clocks, columns, account)
    for sheet in found.tables:
        account.left_out.update(sheet.unread)
        if sheet.units:
            account.note(f"The row under the header of {label(sheet)} gives units, and is no message.")
        for lost in lost_from_vector(sheet, recipe):
            account.warn(
                "ambiguous",
                f"The column {lost} of {sheet.part.path} is blank or text, so it is no part of that file's "
                f"vector. Write it as plain numbers, or leave it out with --drop {lost}.",
            )
    account.companions.update(str(sheet.part.path) for sheet in (*found.tables, *found.lists))
    task = next(filter(None, (language(sheet.attributes) for sheet in found.tables)), None)
    return timed_source(streams, name, origin, account, recipe, [Span(task=task)])


def _has_timed_camera(found: Inventory, recipe: Recipe) -> bool:
    return any(pairing.stated_times(film.name, film.clip, found.lists, recipe) for film in found.films)


def _camera_times(
    film: Film, found: Inventory, clocks: Mapping[str, Times], recipe: Recipe, account: Account
) -> tuple[Clip, Times] | None:
    """None for a camera without times, which must then have a frame for each row."""
    if stated := pairing.stated_times(film.name, film.clip, found.lists, recipe):
        return stated
    twins = [label(sheet) for sheet in found.tables if sheet.length == len(film.clip)]
    if twins:
        return film.clip, clocks[twins[0]]._replace(
            reading=f"those of {twins[0]}, which has a row for each frame"
        )
    played = pairing.played_times(film.clip)
    if played is None:
        if len(found.tables) == 1 and not is_asked_for(recipe):
            return None
        raise DataError(
            f"nothing tells when the {counted(len(film.clip), 'picture')} of {film.name} were taken.",
            f"List their times in {film.name}_timestamps.txt, or leave them out with --drop {film.field}.",
            flags=["--drop", film.field],
        )
    lead = np.sort(clocks[label(found.tables[0])].nanoseconds)
    if not is_asked_for(recipe) and not _is_another_rate(played.nanoseconds, lead):
        return None
    start = min(int(clocks[label(sheet)].nanoseconds.min()) for sheet in found.tables)
    if 0 <= start <= SECOND:
        account.note(f"The first frame of {film.name} is taken to be at time 0 of the tables.")
        return film.clip, played
    remedy = f"List its frames' times in {film.name}_timestamps.txt"
    if not is_asked_for(recipe):
        raise DataError(
            f"{film.clip.path.name} starts at 0 s, but the times of the tables at {start / SECOND:.3f} s.",
            f"{remedy}. If they began together, add --reference {film.name}.",
            flags=["--reference", film.name],
        )
    account.warn(
        "ambiguous", f"{film.clip.path} is taken to begin with the tables' first row. {remedy} to be sure."
    )
    return film.clip, played._replace(nanoseconds=played.nanoseconds + start)


def _is_another_rate(frames: Ints, rows: Ints) -> bool:
    """Whether a video lasts as long as a table at a rate of its own, and has not merely lost frames."""
    frame_rate, row_rate = rate_of(frames), rate_of(rows)
    if not frame_rate or not row_rate or math.isclose(frame_rate, row_rate, rel_tol=0.05):
        return False
    return math.isclose(len(frames) / frame_rate, len(rows) / row_rate, rel_tol=0.1)


def _are_simultaneous(tables: Sequence[Sheet], clocks: Mapping[str, Times]) -> bool:
    """Whether tables are streams of one episode, and not a series, or a whole recording and some notes."""
    if len(tables) < 2:
        return False
    firsts, lasts = zip(
        *((own.nanoseconds.min(), own.nanoseconds.max()) for own in clocks.values()), strict=True
    )
    are_alike = len({frozenset(sheet.columns) for sheet in tables}) == 1
    return not are_alike and 2 * (int(min(lasts)) - int(max(firsts))) > int(max(lasts)) - int(min(firsts))


def _check_action(columns: Sequence[Column], recipe: Recipe) -> None:
    acting = [label(own.sheet) for own in columns if own.field.role == "action"]
    held = [
        f"{label(sheet)}: {listing(sheet.columns, 12)}" for sheet in dict.fromkeys(c.sheet for c in columns)
    ]
    if len(acting) > 1:
        renames = ",".join(f"{name}={name}" for name in acting)
        raise DataError(
            f"several files hold actions: {listing(acting)}.",
            "Give each a field with --map, and join those with --action-keys.",
            details=held,
            flags=["--map", renames, "--action-keys", ",".join(acting)],
        )
    if not acting and not recipe.action_keys:
        raise DataError(
            "no file or column is named as the action.",
            "Name a file or a column with --map NAME=action, or join several with --action-keys.",
            details=held,
        )


def _tell(clocks: Mapping[str, Times], columns: Sequence[Column], account: Account) -> None:
    for name, times in clocks.items():
        account.note(f"The times of {name} are {times.reading}.")
    local = [name for name, times in clocks.items() if times.lacks_zone]
    if local and len(local) < len(clocks):
        account.warn("ambiguous", f"The dates of {listing(local)} have no time zone, and are read as UTC.")
    for _, field, values in columns:
        if field.role in ("reward", "done") and values.any():
            account.warn(
                "ambiguous",
                f"{field.name} is taken at each row like any other stream, so values between rows are lost, "
                "and others may repeat. --reference with its file keeps each once.",
            )
