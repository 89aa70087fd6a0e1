"""For `--skip-bad`: leaving out the episodes whose damage shows only when their rows are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from epistore.jobs.executors.local import Executor
from epistore.jobs.executors.parts import map_parts
from epistore.jobs.transforms.excerpts import skip
from epistore.prep.blocks import blocks
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Skipped
from epistore.schemas.source import Source

FindUnreadable = Callable[[Source], Mapping[int, Skipped]]
_EPISODES_PER_TASK = 64


@dataclass(frozen=True)
class SkipUnreadable:
    """Leaves out the episodes that `find` names."""

    find: FindUnreadable

    def __call__(self, source: Source) -> Source:
        return skip(source, self.find(source))


def find_unreadable(executor: Executor, source: Source, scratch: Path | None = None) -> dict[int, Skipped]:
    """Reads every episode once."""
    numbers = range(len(source.episodes))
    batches = [numbers[start : start + _EPISODES_PER_TASK] for start in numbers[::_EPISODES_PER_TASK]]
    found = map_parts(executor, _try_episodes, None, source, [(own, own.start) for own in batches], scratch)
    return {episode: why for reasons in found for episode, why in reasons.items()}


def _try_episodes(_: None, source: Source, first: int) -> dict[int, Skipped]:
    """`source` is the part that starts at the episode `first`."""
    reasons, episodes = {}, source.episodes
    for episode in range(len(episodes)):
        try:
            _read_episode(source, episode)
        except DataError as error:
            file = source.origins[episodes.origins[episode]].path
            reasons[first + episode] = Skipped.of(error.at(file=file, episode=episodes.names[episode]))
    return reasons


def _read_episode(source: Source, episode: int) -> None:
    episodes = source.episodes
    for names in source.read_groups(list(source.fields)):
        size = sum(source.fields[name].row_bytes for name in names)
        for start, stop in blocks(int(episodes.starts[episode]), int(episodes.ends[episode]), size):
            source.read(names, start, stop)
    for name, present in episodes.finals.items():
        if present[episode]:
            source.read_final(name, np.array([episode]))
    for name in source.episode_fields:
        source.read_episode_field(name, np.array([episode]))
    source.attributes(episode)
