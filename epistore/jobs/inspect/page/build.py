"""What the page shows, as JSON inside it. Every part is capped, so its size does not follow the data's."""

import base64
import hashlib
import io
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from epistore.jobs.inspect.checks.cameras import camera_fields, evenly_spaced
from epistore.jobs.inspect.checks.spread import BINS, Spread
from epistore.jobs.inspect.episode_view import dimension_label, position_of, view_episode
from epistore.prep.images import channels_first
from epistore.prep.returns import episode_returns
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import by_kind
from epistore.schemas.reports import Report
from epistore.schemas.source import Source
from epistore.schemas.stats import json_numbers
from epistore.schemas.wording import byte_size, counted, printable

_EPISODES, _CAMERAS, _FRAMES, _CURVES = 6, 3, 40, 48  # the most that are shown of each
_DIMENSIONS, _FIELDS, _ROWS, _CHARACTERS = 48, 24, 200, 4000
_SIDE = 160  # pixels of a frame
_POINTS = 200  # of a curve


def build_page(source: Source, report: Report, spreads: Sequence[Spread]) -> str:
    episodes = source.episodes
    overview = [_histogram("Episode lengths", episodes.lengths)]
    if "reward" in source.fields and not source.fields["reward"].shape:
        returns = episode_returns(lambda a, b: source.read(["reward"], a, b)["reward"], episodes.ends)
        overview.append(_histogram("Returns", returns[np.isfinite(returns)]))
    size = f"{counted(report.episodes, 'episode')}, {counted(report.steps, 'step')}"
    content = {
        "title": report.path,
        "summary": f"{report.format}: {size}, {byte_size(report.bytes)}",
        "splits": list(report.splits.items())[:_FIELDS],
        "notes": report.notes[:_FIELDS]
        + [f"Skipped {s.file} {s.episode or ''}: {s.reason}" for s in report.skipped[:_FIELDS]],
        "findings": report.findings[: 10 * _ROWS],
        "fields": [
            [name, f.dtype, " × ".join(map(str, f.shape)) or "scalar", f.min, f.max]
            for name, f in list(report.fields.items())[:_ROWS]
        ],
        "overview": overview,
        "distributions": [_distribution(spread) for spread in spreads[:_FIELDS]],
        "episodes": [_episode(source, position) for position in _chosen(source, report)],
    }
    data = json.dumps(_tidy(msgspec.to_builtins(content)), separators=(",", ":")).replace("<", "\\u003c")
    folder = files(__package__)
    page, style, script = ((folder / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return page.format(style=style, script=script, digest=digest, data=data)


def _tidy(value: Any, key: str = "") -> Any:
    """Short numbers, and texts that are short and hide nothing."""
    if isinstance(value, dict):
        return {name: _tidy(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tidy(item, key) for item in value]
    if isinstance(value, str) and key != "frames":
        if len(value) > _CHARACTERS:
            value = f"{value[:_CHARACTERS]}…"
        return "\n".join(map(printable, value.split("\n")))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _histogram(title: str, values: Array) -> dict[str, Any]:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    bins = np.minimum((values - low) * (BINS / ((high - low) or 1)), BINS - 1).astype(int)
    return {"label": title, "min": low, "max": high, "counts": np.bincount(bins, minlength=BINS).tolist()}


def _distribution(spread: Spread) -> dict[str, Any]:
    field = spread.field
    lows, highs = json_numbers(spread.stats.min), json_numbers(spread.stats.max)
    shown = [
        {"label": dimension_label(field, n), "min": lows[n], "max": highs[n], "counts": counts}
        for n, counts in enumerate(spread.counts[:_DIMENSIONS].tolist())
    ]
    return {"field": field.name, "width": field.width, "dimensions": shown}


def _chosen(source: Source, report: Report) -> list[int]:
    """Positions of the one asked for, one for each kind of finding, and the first, longest and shortest."""
    lengths = source.episodes.lengths
    positions = [position_of(source, report.episode.index)] if report.episode else []
    for findings in by_kind(report.findings).values():
        numbers = [finding.episode for finding in findings if finding.episode is not None]
        if numbers:
            positions.append(position_of(source, numbers[0]))
    positions += [0, int(lengths.argmax()), int(lengths.argmin())]
    return list(dict.fromkeys(positions))[:_EPISODES]


def _episode(source: Source, position: int) -> dict[str, Any]:
    view = view_episode(source, position, _POINTS)
    view.curves = view.curves[:_CURVES]
    keys = ("role", "content", "tokens", "trained")
    view.messages = [{key: message[key] for key in keys} for message in view.messages[:_FRAMES]]
    steps = evenly_spaced(view.steps, _FRAMES)
    rows = [int(source.episodes.starts[position]) + step for step in steps]
    films = []
    for field in camera_fields(source)[:_CAMERAS]:
        frames = [_jpeg(source.read([field.name], row, row + 1)[field.name][0], field) for row in rows]
        films.append({"name": field.name, "frames": frames})
    return {**msgspec.to_builtins(view), "shots": steps, "cameras": films}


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
