"""Finding the times of a camera or an array that holds none itself."""

import re
from collections.abc import Sequence

import numpy as np

from epistore.converters.assembly.cameras.clips import Clip, PictureFiles
from epistore.converters.containers.media import video
from epistore.converters.formats.parts import names
from epistore.converters.formats.parts.timed import clocks
from epistore.converters.formats.parts.timed.clocks import Times
from epistore.converters.formats.parts.timed.sheets import Sheet
from epistore.prep.alignment import SECOND
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import counted

_FILLER = re.compile(r"frames?|videos?|images?|cam(era)?s?|[mun]?s")


def subject_of(key: str) -> list[str]:
    """`wrist_frame_times_ms` and `videos/wrist` both give `wrist`."""
    words = [word.text for word in names.words_of(key)]
    return [
        word.removesuffix("s") for word in words if not (_FILLER.fullmatch(word) or names.names_times(word))
    ]


def list_for(key: str, length: int, lists: Sequence[Sheet]) -> Sheet | None:
    """The file of times that bears a part's name, or else one with no name and the part's length."""
    subject = subject_of(key)
    named = [sheet for sheet in lists if subject and subject_of(sheet.part.key) == subject]
    general = [sheet for sheet in lists if not subject_of(sheet.part.key)]
    fitting = [sheet for sheet in named or general if sheet.length == length]
    if len(fitting) == 1:
        return fitting[0]
    if len(fitting) > 1:
        cause = f"both it and {fitting[1].part.path.name} could hold the times of {key}."
        raise DataError(cause, f"Name only the right one {key}_timestamps.", file=fitting[0].part.path)
    if named:
        raise DataError(
            f"it has {counted(named[0].length, 'time')}, but {key} has {length:,} frames or rows.",
            "Nothing tells which were lost. Mend the file, or leave the episode out with --skip-bad.",
            file=named[0].part.path,
        )
    return None


def stated_times(key: str, clip: Clip, lists: Sequence[Sheet], recipe: Recipe) -> tuple[Clip, Times] | None:
    """The times in a camera's file of times or in its pictures' names, with the frames in that order."""
    if isinstance(clip, PictureFiles):
        naming = [sheet for sheet in lists if set(sheet.pictures) & set(clip.names)]
        if len(naming) > 1:  # cameras whose pictures have the same names
            naming = [sheet for sheet in naming if subject_of(sheet.part.key) == subject_of(key)]
        if naming:
            return PictureFiles(clip.path, naming[0].pictures), naming[0].times(recipe)
    if sheet := list_for(key, len(clip), lists):
        return clip, sheet.times(recipe)
    if isinstance(clip, PictureFiles) and (times := clocks.times_in_names(clip.names, recipe.time_unit)):
        return clip, times._replace(reading=f"the pictures' names, {times.reading}")
    return None


def played_times(clip: Clip) -> Times | None:
    """When a player shows each frame of a video, counted from the first."""
    if isinstance(clip, PictureFiles):
        return None
    info = video.probe(clip.path)
    seconds = np.asarray(info.times - info.times[0]) * info.tick
    return Times(np.round(seconds * SECOND).astype(np.int64), "those of the video itself")
