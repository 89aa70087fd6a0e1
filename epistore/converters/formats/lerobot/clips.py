"""Where each episode's frames are in a video, which many episodes may share."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers.media import video
from epistore.converters.formats.lerobot.meta import Clip
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Coding, Ints
from epistore.schemas.source import ScanContext

_REMEDY = "Download it again, or leave its episodes out with --skip-bad."
_DEPTH_CODES = 4096


class ClipTask(NamedTuple):
    """A video, and the number, length and clip of every episode in it."""

    path: Path
    episodes: list[tuple[int, int, Clip]]


class Placed(NamedTuple):
    path: Path
    start: int
    size: tuple[int, int]
    spare: int  # frames of an episode's own video past its last row
    is_turned: bool  # by the video's display matrix
    coding: Coding


def place(context: ScanContext, job: ClipTask) -> dict[int, Placed | DataError]:
    try:
        if not job.path.is_file():
            raise DataError(f"the video {job.path} is missing.", _REMEDY)
        return _place(job, video.probe(job.path))
    except DataError as error:
        return {number: DataError(error.cause, error.remedy) for number, _, _ in job.episodes}


def _place(job: ClipTask, info: video.Probe) -> dict[int, Placed | DataError]:
    episodes = sorted(job.episodes, key=lambda episode: episode[2].start or 0)
    lengths = np.array([length for _, length, _ in episodes])
    starts, ends = lengths.cumsum() - lengths, lengths.cumsum()
    if episodes[0][2].start is None:
        starts, ends = np.zeros_like(starts), np.full_like(ends, info.frames)
    else:
        # Counting is exact when the episodes fill the video. Else each time is rounded to the nearest frame.
        times = np.array([clip[1:] for _, _, clip in episodes], float).T
        if not np.isfinite(times).all() or not info.frames:
            raise DataError(f"the video {job.path} has no frames at the times in meta/.", _REMEDY)
        times[1] += _ends_on_last_frame(times, lengths, info) / (info.fps or math.inf)
        if ends[-1] != info.frames or (abs((times[1] - times[0]) * info.fps - lengths) > 0.5).any():
            shown, period = (info.times - info.times[0]) * info.tick, 1 / (info.fps or math.inf)
            if times[1].max() > shown[-1] + 1.5 * period:  # where the frames are missing cannot be told
                cause = f"the video {job.path} is short: it has {info.frames:,} frames"
                raise DataError(
                    f"{cause}, but its episodes reach to frame {round(times[1].max() / period):,}.", _REMEDY
                )
            starts, ends = shown.searchsorted(times - period / 2)
    places: dict[int, Placed | DataError] = {}
    for (number, length, _), start, end in zip(episodes, starts.tolist(), ends.tolist(), strict=True):
        if end - start >= length:
            size, spare = (info.height, info.width), end - start - length
            places[number] = Placed(job.path, start, size, spare, any(info.orientation), info.coding)
        else:
            cause = f"the video {job.path} is short: it has {end - start:,} frames for {length:,} rows."
            places[number] = DataError(cause, _REMEDY)
    return places


def _ends_on_last_frame(times: Array, lengths: Ints, info: video.Probe) -> Array:
    """Which clips give their last frame's own time as their end, where LeRobot gives the time after it.

    A clip that lacks a frame is as long, but the next one starts right at its end.
    """
    starts, ends = np.rint(times * info.fps)
    is_one_less = np.rint((times[1] - times[0]) * info.fps) == lengths - 1
    gaps = np.append(starts[1:], info.frames) - ends
    if is_one_less.all() and (gaps[:-1] >= 1).all():  # so do all, whichever episodes were deleted
        return np.asarray(is_one_less)
    return np.asarray(is_one_less & (gaps == 1))


def millimetres(settings: Mapping[str, Any]) -> Array | None:
    """The depth of each 12-bit code, for a video whose feature says how they were spaced."""
    try:
        low, high, shift = (float(settings[key]) for key in ("depth_min", "depth_max", "shift"))
        if settings["use_log"]:
            metres = np.exp(np.linspace(math.log(low + shift), math.log(high + shift), _DEPTH_CODES)) - shift
        else:
            metres = np.linspace(low, high, _DEPTH_CODES)
    except (KeyError, TypeError, ValueError):
        return None
    return np.asarray(np.rint(metres * 1000).clip(0, 65535), np.uint16)
