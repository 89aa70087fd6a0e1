"""What a file says of itself that is true of its episodes: their task, and a lone episode's success."""

import contextlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, is_success, language
from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.episodes import picked
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Field, Ints
from epistore.schemas.source import Source


def with_file_attributes(source: Source) -> Source:
    """What an episode says of itself comes before what its file says."""
    episodes = source.episodes
    counts = np.bincount(episodes.origins, minlength=len(source.origins))
    tasks = [language(origin.metadata) for origin in source.origins]
    own_tasks = _tasks_of_steps(source, _tasks_of_episodes(source))
    verdicts = [
        {key: value for key, value in origin.metadata.items() if count == 1 and is_success(key)}
        for origin, count in zip(source.origins, counts, strict=True)
    ]
    if not any(tasks) and not any(verdicts) and own_tasks == list(episodes.tasks):
        return source
    result = _WithVerdicts(source, verdicts)
    owners = episodes.origins.tolist()
    result.episodes = episodes.replace(
        tasks=[own or tasks[owner] for own, owner in zip(own_tasks, owners, strict=True)]
    )
    return result


def _field_of_tasks(fields: Mapping[str, Field]) -> str | None:
    texts = [name for name, field in fields.items() if field.kind == "text" and not field.shape]
    return next((name for key in LANGUAGE_KEYS for name in texts if name.rpartition("/")[2] == key), None)


def _tasks_of_episodes(source: Source) -> list[str | None]:
    """Each episode's own task, or else its text in a field with one value for each episode."""
    tasks = list(source.episodes.tasks)
    name = _field_of_tasks(source.episode_fields)
    if name is None or all(tasks):
        return tasks
    texts = source.read_episode_field(name, np.arange(len(tasks)))
    return [task or language({"task": text}) for task, text in zip(tasks, texts, strict=True)]


def _tasks_of_steps(source: Source, known: list[str | None]) -> list[str | None]:
    """Each episode's known task, or else the one that all its steps give in a field of text."""
    episodes, tasks = source.episodes, list(known)
    name = _field_of_tasks(source.fields)
    if name is None:
        return tasks
    for episode, task in enumerate(tasks):
        if not task:
            with contextlib.suppress(DataError):  # the conversion meets it again, and may skip the episode
                rows = source.read([name], *episodes.span(episode))[name]
                if len(set(rows)) == 1:
                    tasks[episode] = language({"task": rows[0]})
    return tasks


class _WithVerdicts(Forwarding):
    """`verdicts` has further attributes for the episodes of each origin."""

    def __init__(self, inner: Source, verdicts: list[dict[str, Any]]) -> None:
        super().__init__(inner)
        self._verdicts = verdicts

    def attributes(self, episode: int) -> dict[str, Any]:
        own = self.inner.attributes(episode)
        if any(map(is_success, own)):
            return own
        return own | self._verdicts[int(self.episodes.origins[episode])]

    def take_episodes(self, chosen: Ints) -> Self:
        part = super().take_episodes(chosen)
        part._verdicts = picked(self._verdicts, np.unique(self.episodes.origins[chosen]))
        return part
