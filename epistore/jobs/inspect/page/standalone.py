"""The file of `--html`. Every part is capped, so its size does not follow the data's."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from epistore.jobs.inspect.checks.cameras import evenly_spaced
from epistore.jobs.inspect.episode_view import position_of
from epistore.jobs.inspect.examine import Examined
from epistore.jobs.inspect.page import payloads
from epistore.jobs.inspect.page.build import page_with
from epistore.prep.frames.images import channels_first
from epistore.schemas.fields import Array, Field, camera_fields
from epistore.schemas.findings import by_kind
from epistore.schemas.source import Source

_ROWS, _EPISODES, _CAMERAS, _FRAMES = 2000, 6, 3, 40  # the most that are shown of each
_VALUES, _STEPS = 30_000, 2000  # whose exact values are there, of one episode
_SIDE = 192  # pixels of a frame
_LIMITS = payloads.Limits(curves=128, points=200, messages=40, characters=4000)


def standalone_page(examined: Examined) -> str:
    """The report, the table and a few episodes, as a page that works offline."""
    count = len(examined.source.episodes)
    chosen = _chosen(examined)
    flagged = [position for position, own in enumerate(examined.scores.findings) if own]
    rows = sorted(list(dict.fromkeys([*chosen, *flagged, *range(count)]))[:_ROWS])
    episodes = [_episode(examined, position) | {"position": rows.index(position)} for position in chosen]
    return page_with({"summary": payloads.summary(examined, rows), "episodes": episodes})


def _chosen(examined: Examined) -> list[int]:
    """The one asked for, one of each kind of finding, other flagged ones, and then healthy ones."""
    source, asked = examined.source, examined.report.episode
    findings = [finding for finding in examined.findings if finding.episode is not None]
    numbers = [own.episode for own in (*(same[0] for same in by_kind(findings).values()), *findings)]
    if asked:
        numbers.insert(0, asked.index)
    present = set(source.episodes.numbers.tolist())
    numbers = [number for number in dict.fromkeys(numbers) if number in present][:_EPISODES]
    positions = [position_of(source, number) for number in numbers if number is not None]
    lengths = source.episodes.lengths
    positions += [0, int(lengths.argmax()), int(lengths.argmin()), *range(min(len(lengths), _EPISODES))]
    return list(dict.fromkeys(positions))[:_EPISODES]


def _episode(examined: Examined, position: int) -> dict[str, Any]:
    """Where not all steps fit, those of the findings are among the ones that are kept."""
    source = examined.source
    episode = payloads.episode(examined, position, _LIMITS)
    length, curves = episode["steps"], episode["curves"]
    flagged = {own["step"] for own in episode["findings"][:_EPISODES] if own["step"] in range(length)}
    shots = sorted({*evenly_spaced(length, _FRAMES), *flagged})

    most = min(_STEPS, _VALUES // max(1, len(curves)))
    if episode["messages"] or not length:
        values = {}
    elif length <= most:
        values = payloads.values(source, episode, 0, length)
    else:
        values = {}
        for step in sorted({*evenly_spaced(length, most), *flagged}):
            values |= payloads.values(source, episode, step, 1)

    films = [_film(source, field, position, shots) for field in camera_fields(source.fields)[:_CAMERAS]]
    cameras = episode["cameras"][:_CAMERAS]
    return episode | {"values": values, "shots": shots, "films": films, "cameras": cameras}


def _film(source: Source, field: Field, position: int, steps: list[int]) -> dict[int, str]:
    first = int(source.episodes.starts[position])
    frames = (source.read([field.name], first + step, first + step + 1)[field.name][0] for step in steps)
    return {step: _jpeg(frame, field) for step, frame in zip(steps, frames, strict=True)}


def _jpeg(frame: Array, field: Field) -> str:
    frame = np.moveaxis(frame, 0, -1) if channels_first(field) else frame
    frame = frame[..., :3] if frame.ndim == 3 and frame.shape[2] >= 3 else frame.reshape(frame.shape[:2])
    if frame.dtype != np.uint8:  # depth, or floats: stretched to what the frame holds
        frame = np.nan_to_num(frame.astype(float), posinf=0, neginf=0)
        frame = ((frame - frame.min()) * (255 / (np.ptp(frame) or 1))).astype(np.uint8)
    image, buffer = Image.fromarray(frame), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    is_small = max(image.size) < _SIDE  # and so enlarged on the page
    image.save(buffer, "JPEG", quality=90 if is_small else 70, subsampling=0 if is_small else 2)
    return base64.b64encode(buffer.getvalue()).decode()
