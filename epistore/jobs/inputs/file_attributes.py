"""What a file says of itself that is true of its episodes: their task, and a lone episode's success."""

from typing import Any

import numpy as np

from epistore.converters.assembly.naming import is_success, language
from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.source import Source


def with_file_attributes(source: Source) -> Source:
    """What an episode says of itself comes before what its file says."""
    episodes = source.episodes
    counts = np.bincount(episodes.origins, minlength=len(source.origins))
    tasks = [language(origin.metadata) for origin in source.origins]
    verdicts = [
        {key: value for key, value in origin.metadata.items() if count == 1 and is_success(key)}
        for origin, count in zip(source.origins, counts, strict=True)
    ]
    if not any(tasks) and not any(verdicts):
        return source
    result = _WithVerdicts(source, verdicts)
    owners = episodes.origins.tolist()
    result.episodes = episodes.replace(
        tasks=[own or tasks[owner] for own, owner in zip(episodes.tasks, owners, strict=True)]
    )
    return result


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
