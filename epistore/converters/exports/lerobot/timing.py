"""The frame rate to write, and how it differs from the source's."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.converters.exports import ExportContext
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

_DEFAULT_FPS = 30


def chosen_fps(source: Source, job: ExportContext) -> float:
    rates = _source_rates(source)
    if not rates and not job.fps:
        job.notes.append(
            f"The source gives no frame rate, so it is written as {_DEFAULT_FPS}. Set it with --fps."
        )
        return _DEFAULT_FPS
    fps = job.fps or rates[0]
    if others := [f"{rate:g}" for rate in rates if not np.isclose(rate, fps)]:
        if len(rates) > 1:
            remedy = "LeRobot has one rate for a dataset, so export each rate by itself."
        else:
            remedy = "Leave out --fps to keep the source's rate."
        job.notes.append(
            f"Steps recorded at {listing(others)} fps are restamped at {fps:g} fps. None is dropped or "
            f"added, so they play at another speed. {remedy}"
        )
    return int(fps) if fps == int(fps) else fps


def has_own_times(source: Source, fps: float) -> bool:
    """Whether the source has a timestamp that differs from the frame's number over `fps`."""
    field = source.fields.get("timestamp")
    if field is None or field.kind != "array" or field.width != 1:
        return False
    for start, stop in map(source.episodes.span, range(len(source.episodes))):
        times = source.read(["timestamp"], start, stop)["timestamp"].ravel()
        if not np.allclose(times, np.arange(len(times)) / fps, rtol=1e-6, atol=1e-6):
            return True
    return False


def _source_rates(source: Source) -> list[float]:
    """Each distinct rate, from the first kind of place that gives any."""
    of_files = (origin.metadata.get("fps") for origin in source.origins)
    of_episodes = (source.attributes(number).get("fps") for number in range(len(source.episodes)))
    of_simulators = (_control_frequency(origin.metadata) for origin in source.origins)
    for given in (of_files, of_episodes, of_simulators):
        if rates := dict.fromkeys(r for r in given if isinstance(r, int | float) and 0 < r < np.inf):
            return list(rates)
    return []


def _control_frequency(metadata: Mapping[str, Any]) -> Any:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return json.loads(metadata["env_args"])["env_kwargs"]["control_freq"]
    return None
