"""One episode, small enough to show: its curves, or its messages."""

import numpy as np

from epistore.jobs.domains import domain_of
from epistore.prep.blocks import blocks
from epistore.schemas.episodes import ENDINGS
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field
from epistore.schemas.reports import Curve, EpisodeReport
from epistore.schemas.source import Source
from epistore.schemas.stats import json_numbers
from epistore.schemas.wording import listing

_MOST_DIMENSIONS = 32  # of one field
_MOST_FIELDS = 12


def position_of(source: Source, episode: int) -> int:
    """The position of the episode with that number. A negative number counts back from the last."""
    numbers = source.episodes.numbers.tolist()
    if episode in numbers:
        return int(numbers.index(episode))
    if -len(numbers) <= episode < 0:
        return len(numbers) + episode
    is_range = numbers[-1] - numbers[0] == len(numbers) - 1
    known = f"{numbers[0]} to {numbers[-1]}" if is_range else listing(numbers, 10)
    raise UsageError(
        f"--episode is {episode}, but the episodes are {known}.",
        "Choose one of those. Filters do not change an episode's number.",
    )


def view_episode(source: Source, episode: int, points: int) -> EpisodeReport:
    episodes = source.episodes
    shown = _plotted_fields(source) if episodes.lengths[episode] else []
    return EpisodeReport(
        index=int(episodes.numbers[episode]),
        name=episodes.names[episode],
        steps=int(episodes.lengths[episode]),
        ending=ENDINGS[int(episodes.endings[episode])],
        task=episodes.tasks[episode],
        splits=[name for name, members in episodes.splits.items() if episode in members],
        curves=[curve for field in shown[:_MOST_FIELDS] for curve in _curves(source, episode, field, points)],
        dimensions=sum(field.width for field in shown),
        messages=domain_of(source).messages(source, episode),
    )


def _plotted_fields(source: Source) -> list[Field]:
    vectors = [field for field in source.fields.values() if field.kind == "array" and field.width]
    actions = [field for field in vectors if field.role == "action"]
    rewards = [field for field in vectors if field.role == "reward"]
    states = [field for field in vectors if field.role == "observation" or field.name == "states"]
    return actions + rewards + states


def _curves(source: Source, episode: int, field: Field, points: int) -> list[Curve]:
    """Each point has the least and the most of its steps, so that no spike is lost."""
    first, length = int(source.episodes.starts[episode]), int(source.episodes.lengths[episode])
    points, width = min(points, length), min(field.width, _MOST_DIMENSIONS)
    lows, highs = np.full((points, width), np.inf), np.full((points, width), -np.inf)
    for start, stop in blocks(0, length, field.row_bytes):
        values = source.read([field.name], first + start, first + stop)[field.name].reshape(stop - start, -1)
        places, firsts = np.unique(np.arange(start, stop) * points // length, return_index=True)
        with np.errstate(invalid="ignore"):
            values = values[:, :width].astype(float)
            lows[places] = np.minimum(lows[places], np.minimum.reduceat(values, firsts))
            highs[places] = np.maximum(highs[places], np.maximum.reduceat(values, firsts))
    return [
        Curve(field.name, dimension_label(field, n), json_numbers(lows[:, n]), json_numbers(highs[:, n]))
        for n in range(width)
    ]


def dimension_label(field: Field, dimension: int) -> str:
    if field.columns:
        return field.columns[dimension]
    return str(dimension) if field.width > 1 else ""
