"""Cameras that are black or frozen, and the pass over frames that finds them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from epistore.jobs.inspect.checks.passes import Places
from epistore.jobs.inspect.checks.yardstick import Yardstick
from epistore.jobs.inspect.hints.colours import Colours
from epistore.prep.blocks import blocks
from epistore.prep.frames.images import is_picture
from epistore.schemas.fields import Array, Field, camera_fields
from epistore.schemas.findings import Finding
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source

SAMPLED_BYTES = 1 << 30
_BLACK = 8  # of 255, for the brightest value
_CODEC_NOISE = 3
_FROZEN_STEPS = 10
_MOVED = 0.25  # of a dimension's bulk
_MOVED_DIMENSIONS = 0.3


class _Dead(NamedTuple):
    """The frames of an episode that show nothing new.

    `stills` has the last step of each stretch of equal frames, by its first.
    """

    first_black: int | None
    is_all_black: bool
    stills: dict[int, int]


def check_cameras(
    source: Source, observed: Sequence[Yardstick], all_frames: bool, progress: Progress
) -> tuple[list[Finding], list[str]]:
    """The findings, and a note if frames were sampled."""
    episodes = source.episodes
    cameras = [field for field in camera_fields(source.fields) if is_picture(field)]
    size = episodes.steps * sum(field.row_bytes for field in cameras)
    stride = 1 if all_frames else max(1, math.ceil(size / SAMPLED_BYTES))
    black, frozen = Places("black_camera", episodes), Places("frozen_camera", episodes)
    colours = Colours(cameras, episodes)
    dead_throughout: dict[str | None, set[int]] = defaultdict(set)  # episodes' numbers, by camera
    progress.start("Frames", size, "bytes")
    for field, episode in itertools.product(cameras, np.flatnonzero(episodes.lengths).tolist()):
        name, start, length = field.name, int(episodes.starts[episode]), int(episodes.lengths[episode])
        noise = _CODEC_NOISE if field.coding else 0
        frames = colours.watch(field, episode, _frames(source, field, start, length, stride))
        dead = _dead_frames(frames, noise)
        if dead.is_all_black or dead.stills.get(0) == length - 1:
            dead_throughout[name].add(int(episodes.numbers[episode]))
        if dead.is_all_black:
            black.add(episode, f"has a black {name} throughout.", name, 0)
        elif dead.first_black is not None:
            step = episodes.source_step(episode, dead.first_black)
            black.add(episode, f"has a black {name} at step {step}.", name, dead.first_black)
        for first, last in dead.stills.items():
            steps = last - first + 1
            is_whole = steps == length and length > 4
            if is_whole or (steps >= _FROZEN_STEPS and _moves(source, observed, start + first, start + last)):
                since, until = episodes.source_step(episode, first), episodes.source_step(episode, last)
                frozen.add(episode, f"has a frozen {name} in steps {since} to {until}.", name, first)
        progress.advance(length * field.row_bytes)
    note = f"Cameras were checked at one step in {stride:,}: --all-frames checks all."
    filmed = int(np.count_nonzero(episodes.lengths))
    findings = [
        _with_remedy(found, dead_throughout[found.field], filmed)
        for found in black.findings() + frozen.findings()
    ]
    return findings + colours.findings(), [note] if stride > 1 else []


def _with_remedy(finding: Finding, dead_throughout: set[int], filmed: int) -> Finding:
    """Cutting steps off cannot mend a whole episode, nor leaving episodes out a camera that fails in all."""
    if finding.episode not in dead_throughout:
        return finding
    if len(dead_throughout) == filmed:
        remedy = f"No episode has anything to see in it: --drop {finding.field} leaves the camera out."
    else:
        remedy = f"--drop-findings {finding.kind} leaves such episodes out."
    return msgspec.structs.replace(finding, remedy=remedy)


def _dead_frames(frames: Iterator[tuple[int, Array]], noise: int) -> _Dead:
    first_black, is_all_black = None, True
    stills = {}
    held, held_since = None, 0
    for step, frame in frames:
        if frame.max() <= _BLACK:
            held = None
            if first_black is None:
                first_black = step
        elif held is not None and (np.maximum(frame, held) - np.minimum(frame, held)).max() <= noise:
            stills[held_since] = step
        else:
            held, held_since = frame, step
            is_all_black = False
    return _Dead(first_black, is_all_black, stills)


def _frames(
    source: Source, field: Field, start: int, length: int, stride: int
) -> Iterator[tuple[int, Array]]:
    spans = blocks(0, length, field.row_bytes)
    if stride > 1:
        spans = ((step, step + 1) for step in evenly_spaced(length, max(3, length // stride)))
    for first, stop in spans:
        yield from enumerate(source.read([field.name], start + first, start + stop)[field.name], first)


def evenly_spaced(length: int, most: int) -> list[int]:
    """Steps of an episode, from its first to its last."""
    return [round(step) for step in np.linspace(0, length - 1, min(length, most)).tolist()]


def _moves(source: Source, observed: Sequence[Yardstick], first: int, last: int) -> bool:
    """A still scene gives equal frames too, so the observations must show that it was not still."""
    moved = [np.empty(0, bool)]
    for usual in observed:
        name = usual.field.name
        values = source.read([name], first, min(last + 1, first + 4096))[name].astype(float)
        with np.errstate(invalid="ignore"):
            moved.append((np.ptp(values, axis=0).ravel() > _MOVED * usual.bulk)[~usual.is_constant])
    by_dimension = np.concatenate(moved)
    return bool(len(by_dimension) and by_dimension.mean() >= _MOVED_DIMENSIONS)
