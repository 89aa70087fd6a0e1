"""For `--skip-bad`: finding the episodes whose damage shows only when their rows are read."""

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.jobs.executors.local import Executor
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Skipped
from epistore.schemas.source import Source

_EPISODES_PER_TASK = 64


def find_unreadable(source: Source, executor: Executor) -> dict[int, Skipped]:
    """Reads every episode once."""
    count = len(source.episodes)
    groups = [
        range(start, min(start + _EPISODES_PER_TASK, count)) for start in range(0, count, _EPISODES_PER_TASK)
    ]
    return {
        episode: why
        for found in executor.map(_try_episodes, source, groups)
        for episode, why in found.items()
    }


def _try_episodes(source: Source, group: range) -> dict[int, Skipped]:
    bad, episodes = {}, source.episodes
    for episode in group:
        try:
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
        except DataError as error:
            file = source.origins[episodes.origins[episode]].path
            bad[episode] = Skipped.of(error.at(file=file, episode=episodes.names[episode]))
    return bad
