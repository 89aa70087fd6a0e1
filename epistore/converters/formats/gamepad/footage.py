"""Which frames of which video go with a log, and what of each frame is kept."""

import contextlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers.media import video
from epistore.converters.formats.gamepad.files import LogFile, listed
from epistore.converters.formats.gamepad.metadata import Box, box_of, fps_of, origin_of, start_frame
from epistore.converters.formats.parts.timed import clocks
from epistore.prep import alignment
from epistore.prep.frames.images import resize_picture
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Coding, Ints
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account
from epistore.schemas.wording import listing

Columns = Mapping[tuple[str, str], Array]  # by their names in the store and in the log

FIELD = "obs/frames"
_SAME_RATE = 0.02  # rates that differ by a smaller share are one
_ROUNDING = 500_000  # nanoseconds
_CHUNK_SIZE = (256, 256)  # videos and game areas differ in size, and a store has one


class Footage(NamedTuple):
    path: Path
    start: int
    overlay: Box | None
    area: Box | None
    size: tuple[int, int]
    fit: str
    coding: Coding
    rate: float | None = None  # the log's rows a second, where the video has another rate
    times: Ints | None = None  # with `rate`, the nanoseconds of the rows in the video, if the log has them

    @property
    def steps_a_second(self) -> float | None:
        return self.rate or video.probe(self.path).fps

    def frames(self, first: int, stop: int) -> Ints:
        """The frames of some rows."""
        if self.rate is None:
            return self.start + np.arange(first, stop)
        rows = self.start + np.arange(first, stop)
        times = rows / self.rate * alignment.SECOND if self.times is None else self.times[rows]
        return _frames_on_show(video.probe(self.path), times)

    def prepare(self, frame: Array) -> Array:
        """The overlay is blanked first, so that no trace of it bleeds into its neighbours."""
        if self.overlay:
            frame = frame.copy()
            frame[self.overlay[1] : self.overlay[3], self.overlay[0] : self.overlay[2]] = 0
        if self.area:
            frame = frame[self.area[1] : self.area[3], self.area[0] : self.area[2]]
        return resize_picture(frame, self.size, self.fit)


def find_footage(
    log: LogFile, metadata: Mapping[str, Any], fields: Columns, rows: int, recipe: Recipe, account: Account
) -> Footage | None:
    about = origin_of(metadata)
    video_id = str(about.get("video_id") or log.name.partition("_chunk_")[0])
    if not (found := _locate(log, video_id, recipe)):
        return None
    path, is_whole = found
    start = start_frame(about)
    info = video.probe(path)
    rate, times = recipe.fps or fps_of(metadata, rows), None
    if not (rate or start or is_whole) and info.frames != rows:
        times = _times_of(fields, rows, recipe)
        rate = None if times is None else alignment.rate_of(times)
    rate = _other_rate(rate, info, rows, about)
    length = info.frames if rate is None else _rows_covered(info, rate)  # of the video, in rows
    if is_whole is None:  # a video beside the log: a clip, unless it reaches as far as the whole would
        is_whole = bool(start) and length >= (start or 0) + rows and length > rows + 2
    if is_whole and start is None and log.is_chunk and length != rows:
        cause = f"its metadata has no start_frame, so its place in {path} is unknown."
        raise DataError(cause, "Add it, or leave the chunk out with --skip-bad.")
    start = (start or 0) if is_whole else 0
    needed = max(rows, int(times[-1] / alignment.SECOND * rate)) if rate and times is not None else rows
    if length < start + needed:
        raise _too_short(path, info, start, needed, rate)
    is_placed = is_whole and "start_frame" in about
    if rate is None:
        _warn_of_misfit(log, metadata, info, rows, is_placed, account)
    else:
        _tell_of_rates(log, info, needed, rate, is_placed, account)
    overlay, area = (box_of(about, key, info) for key in ("bbox_controller_overlay", "bbox_game_area"))
    if area and (area[0] >= area[2] or area[1] >= area[3]):
        raise DataError("its bbox_game_area lies outside the video.", "Mend the metadata.")
    size = recipe.resize or (_CHUNK_SIZE if log.is_chunk or area else (info.height, info.width))
    if recipe.resize and recipe.rotate in (90, 270):  # --resize is the size after the turn
        size = (size[1], size[0])
    how = "" if recipe.fit == "stretch" else f" by --fit {recipe.fit}"
    changes = {
        "has the controller overlay blanked": overlay,
        "is cropped to the game area": area,
        f"is resized to {size[0]}x{size[1]}{how}": area or size != (info.height, info.width),
    }
    done = [words for words, applies in changes.items() if applies]
    account.note(f"{FIELD} comes from video{''.join(', ' + words for words in done)}.")
    if log.is_chunk and not overlay:
        account.warn(
            "overlay", f"{log.label} has no bbox_controller_overlay, so its frames may show the answer."
        )
    coding = "video" if done else info.coding
    return Footage(path.absolute(), start, overlay, area, size, recipe.fit, coding, rate, times)


def _times_of(fields: Columns, rows: int, recipe: Recipe) -> Ints | None:
    """A log's rising times, counted from its first row unless they start within a second of 0."""
    for (_, name), values in fields.items():
        if clocks.names_time(name) and values.shape == (rows,) and rows > 1:
            with contextlib.suppress(DataError):
                times = clocks.read_times(values, name, recipe.time_unit).nanoseconds
                if (np.diff(times) >= 0).all():
                    return times if 0 <= times[0] <= alignment.SECOND else times - times[0]
    return None


def _other_rate(rate: float | None, info: video.Probe, rows: int, about: Mapping[str, Any]) -> float | None:
    """The log's rate, if the video has another."""
    if not rate or not info.fps or abs(info.fps / rate - 1) <= _SAME_RATE:
        return None
    if info.frames == rows and info.fps > rate:
        return None  # too short by its times, so it was saved with a wrong rate
    start, seconds = start_frame(about), about.get("start_time")
    if start and isinstance(seconds, int | float) and abs(seconds * info.fps / start - 1) <= _SAME_RATE:
        return None  # its start_frame counts this video's frames, so only its duration is inexact
    return rate


def _rows_covered(info: video.Probe, rate: float) -> int:
    seconds = int(info.times[-1] - info.times[0]) * info.tick + 1 / info.fps
    return round(seconds * rate)


def _frames_on_show(info: video.Probe, times: Array) -> Ints:
    """The frame at each time. Containers round times, as Matroska does to milliseconds."""
    shown = np.round((info.times - info.times[0]) * info.tick * alignment.SECOND).astype(np.int64)
    return alignment.pick(shown, np.round(times).astype(np.int64) + _ROUNDING, "hold").messages


def _too_short(path: Path, info: video.Probe, start: int, rows: int, rate: float | None) -> DataError:
    if rate is None:
        has, needs = f"{info.frames:,} frames", f"frames {start:,} to {start + rows - 1:,}"
    else:
        has, needs = (
            f"{info.frames / info.fps:.2f} s",
            f"{start / rate:.2f} s to {(start + rows) / rate:.2f} s",
        )
    return DataError(
        f"the video {path} is shorter than the log: it has {has}, and the log needs {needs}.",
        "Fetch the whole video, or leave the log out with --skip-bad.",
    )


def _tell_of_rates(
    log: LogFile, info: video.Probe, rows: int, rate: float, is_placed: bool, account: Account
) -> None:
    account.note(
        f"Logs of {rate:.3g} rows a second have video of {info.fps:.3g} frames a second, "
        "so each row gets the frame that is on show at its time."
    )
    spare = (_rows_covered(info, rate) - rows) / rate
    if not is_placed and spare > 1 / min(rate, info.fps):
        remedy = f" If row i belongs to frame i, add --fps {info.fps:g}." if info.frames == rows else ""
        account.warn(
            "video_misfit", f"The video of {log.label} goes on for {spare:.3g} s after its last row.{remedy}"
        )


def _locate(log: LogFile, video_id: str, recipe: Recipe) -> tuple[Path, bool | None] | None:
    """The video, and whether it is the whole original, if that is known."""
    if recipe.videos is not None:
        known = _videos_in(recipe.videos, Path(recipe.videos).expanduser().stat().st_mtime_ns)
        if log.is_chunk and log.name in known:
            return _only(known[log.name]), False
        if video_id not in known:
            remedy = "Fetch it, or leave the logs without one out with --skip-bad."
            raise DataError(f"{recipe.videos} has no video named '{video_id}'.", remedy)
        return _only(known[video_id]), True
    if log.videos:
        path = _only([Path(path) for path in log.videos])
        return path, True if log.is_chunk and path.stem == video_id else None
    folder = Path(log.table).parent.parent
    above = listed(folder).videos.get(video_id) if log.is_chunk else None
    return (_only([folder / name for name in above]), True) if above else None


def _only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise DataError(f"several videos could be its own: {listing(paths)}.", "Keep one of them there.")
    return paths[0]


@lru_cache(4)
def _videos_in(folder: str, _changed: int) -> dict[str, list[Path]]:
    """By name, and by the id that yt-dlp puts in brackets. An id from the data never becomes a path."""
    found: dict[str, list[Path]] = {}
    for home, _, names in os.walk(Path(folder).expanduser()):
        for path in (Path(home, name) for name in names if name.lower().endswith(video.SUFFIXES)):
            for key in {path.stem, path.stem.removesuffix("]").rpartition("[")[2]}:
                found.setdefault(key, []).append(path)
    return found


def _warn_of_misfit(
    log: LogFile, metadata: Mapping[str, Any], info: video.Probe, rows: int, placed: bool, account: Account
) -> None:
    fps, remedy = fps_of(metadata, rows), "Row i gets frame i, so check that they belong together."
    if fps and info.fps and abs(info.fps / fps - 1) > _SAME_RATE:
        account.warn(
            "video_misfit",
            f"{log.label} has {fps:.4g} rows a second, but its video {info.fps:.4g} frames. {remedy}",
        )
    elif not placed and info.frames > rows:
        account.warn(
            "video_misfit", f"{log.label} has {rows:,} rows, but its video {info.frames:,} frames. {remedy}"
        )
