"""Cameras that are black or frozen."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.jobs.inspect.checks.passes import Places
from epistore.jobs.inspect.checks.spread import Spread
from epistore.prep.images import is_picture
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import Finding
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source

SAMPLED_BYTES = 1 << 30
_BLACK = 8  # of 255, for the brightest value
_CODEC_NOISE = 3
_FROZEN_STEPS = 10
_MOVED = 0.25  # of a dimension's bulk


def check_cameras(
    source: Source, observed: Sequence[Spread], all_frames: bool, progress: Progress
) -> tuple[list[Finding], list[str]]:
    """The findings, and a note if frames were sampled."""
    episodes = source.episodes
    cameras = [
        f
        for f in source.fields.values()
        if f.kind == "image" and f.role != "next_observation" and is_picture(f)
    ]
    size = episodes.steps * sum(field.row_bytes for field in cameras)
    stride = 1 if all_frames else max(1, -(-size // SAMPLED_BYTES))
    black, frozen = Places("black_camera", episodes), Places("frozen_camera", episodes)
    progress.start("Frames", size, "bytes")
    for field, episode in itertools.product(cameras, np.flatnonzero(episodes.lengths).tolist()):
        start = int(episodes.starts[episode])
        length = int(episodes.lengths[episode])
        noise = _CODEC_NOISE * bool(field.coding)
        held, stretches = None, list[list[int]]()
        for step, frame in _frames(source, field, start, length, stride):
            if frame.max() <= _BLACK:
                black.add(episode, f"has a black {field.name} at step {step}.", field.name, step)
                held = None
            elif held is not None and (np.maximum(frame, held) - np.minimum(frame, held)).max() <= noise:
                stretches[-1][1] = step
            else:
                held, stretches = frame, [*(s for s in stretches if s[1] > s[0]), [step, step]]
        for first, last in stretches:
            is_whole = last - first + 1 == length > 4
            if is_whole or (
                last - first + 1 >= _FROZEN_STEPS and _moves(source, observed, start + first, start + last)
            ):
                frozen.add(
                    episode, f"has a frozen {field.name} in steps {first} to {last}.", field.name, first
                )
        progress.advance(length * field.row_bytes)
    notes = [f"Cameras were checked at one step in {stride:,}: --all-frames checks all."] * (stride > 1)
    return black.findings() + frozen.findings(), notes


def _frames(
    source: Source, field: Field, start: int, length: int, stride: int
) -> Iterator[tuple[int, Array]]:
    sampled = np.linspace(0, length - 1, min(length, max(3, length // stride))).round().astype(int).tolist()
    for first, stop in blocks(0, length, field.row_bytes) if stride == 1 else ((n, n + 1) for n in sampled):
        yield from enumerate(source.read([field.name], start + first, start + stop)[field.name], first)


def _moves(source: Source, observed: Sequence[Spread], first: int, last: int) -> bool:
    """A still scene gives equal frames too, so the observations must show that it was not still."""
    moved = [np.empty(0, bool)]
    for spread in observed:
        name = spread.field.name
        values = source.read([name], first, min(last + 1, first + 4096))[name].astype(float)
        with np.errstate(invalid="ignore"):
            moved.append((np.ptp(values, axis=0).ravel() > _MOVED * spread.bulk)[~spread.is_constant])
    return bool(len(found := np.concatenate(moved)) and found.mean() >= 0.3)
