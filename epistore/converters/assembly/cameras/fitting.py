"""Which frames of a camera's clips go with which episode."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.cameras.clips import Clip, VideoFile
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.source import Source


class Place(NamedTuple):
    """An episode's frames are those of `clip` from `first` on."""

    clip: Clip
    first: int
    has_final: bool


def fit(
    source: Source, clips: Sequence[Clip | None], known: Mapping[int, DataError], name: str
) -> tuple[dict[int, Place], dict[int, DataError]]:
    """Where each episode's frames are, and why the other episodes have none. `known` are such reasons."""
    episodes, faults = source.episodes, dict(known)
    finals = np.zeros(len(episodes), bool)
    for present in episodes.finals.values():
        finals |= present
    if len(clips) == 1 and len(episodes) > 1 and clips[0] is not None:
        return _end_to_end(source, clips[0], finals, name), faults
    places = {}
    for episode, clip in enumerate(clips):
        start, steps = int(episodes.starts[episode]), int(episodes.lengths[episode])
        if episode in faults or not steps:
            continue
        try:
            if clip is None:
                raise refusal("it has no frames of this camera.", name)
            has_final = bool(finals[episode]) and len(clip) == steps + 1
            _check(source, clip, range(start, start + steps), int(has_final), name)
            places[episode] = Place(clip, 0, has_final)
        except DataError as error:
            faults[episode] = error
    return places, faults


def refusal(cause: str, name: str) -> DataError:
    remedy = f"Mend the frames, or leave out the camera with --drop {name}, or the episode with --skip-bad."
    return DataError(cause, remedy)


def _end_to_end(source: Source, clip: Clip, finals: Array, name: str) -> dict[int, Place]:
    """One clip for all episodes. If it does not fit, nothing tells which of them is at fault."""
    episodes = source.episodes
    remedy = f"name each row's picture in a column, or leave out the camera with --drop {name}."
    if source.attributes(0).get("interleaved"):
        cause = f"the rows of its episodes alternate, so nothing tells their frames in {clip.path} apart."
        raise DataError(cause, f"Give each episode frames of its own, {remedy}")
    if len(clip) != episodes.steps + finals.sum():
        finals = np.zeros_like(finals)
    try:
        _check(source, clip, range(episodes.steps), int(finals.sum()), name)
    except DataError as error:
        raise DataError(error.cause, f"Mend the frames, {remedy}") from None
    firsts = episodes.starts + finals.cumsum() - finals
    with_steps = np.flatnonzero(episodes.lengths).tolist()
    return {episode: Place(clip, int(firsts[episode]), bool(finals[episode])) for episode in with_steps}


def _check(source: Source, clip: Clip, rows: range, finals: int, name: str) -> None:
    if len(clip) != len(rows) + finals or _has_gap(source, clip, rows):
        raise refusal(clip.misfit(len(rows)), name)


def _has_gap(source: Source, clip: Clip, rows: range) -> bool:
    """Numbers that some column of the log has too are no gap: the row was lost with its frame."""
    if isinstance(clip, VideoFile) or not clip.gap():
        return False
    counters = [field.name for field in source.fields.values() if field.width == 1 and "int" in field.dtype]
    columns = source.read(counters, rows.start, rows.stop).values()
    return not any(column.ravel().tolist() == list(clip.numbers[: len(rows)]) for column in columns)
