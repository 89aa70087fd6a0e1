"""One episode of a source, as a mapping that reads a field when it is asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from epistore.schemas.episodes import ENDINGS, GAME
from epistore.schemas.fields import Array
from epistore.schemas.source import Source


class Episode(Mapping[str, Array]):
    """One episode, as a mapping from a field's name to its rows. `Store.episode` makes one.

    A field is read each time that it is asked for, into an array of the caller's own. `len(episode)` is the
    number of fields, and `steps` is the episode's length.

    Attributes:
        index: Its number in the store.
        start: Its first row, counted over all episodes.
        stop: One past its last row.

    Example:
        >>> episode = epistore.open("reach.zarr").episode(0)
        >>> actions = episode["action"]  # [episode.steps, A]
        >>> arrays = dict(episode)  # reads every field
    """

    def __init__(self, source: Source, index: int, start: int, stop: int) -> None:
        """Reads nothing yet. Use `Store.episode`, which finds the rows.

        Args:
            source: The store that holds it.
            index: Its number there.
            start: Its first row.
            stop: One past its last row.
        """
        self._source, self.index, self.start, self.stop = source, index, start, stop
        self._place, self._rows = index, range(start, stop)  # in `source`, which for a worker is a part

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(f"{name!r} is not among the fields {list(self)}")
        return self._source.read([name], self._rows.start, self._rows.stop)[name]

    def __contains__(self, name: object) -> bool:
        return name in self._source.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.fields)

    def __len__(self) -> int:
        return len(self._source.fields)

    def __repr__(self) -> str:
        return f"Episode(index={self.index}, name={self.name!r}, steps={self.steps})"

    @property
    def steps(self) -> int:
        """Its length."""
        return self.stop - self.start

    @property
    def name(self) -> str:
        """What its source called it, such as "demo_3"."""
        return self._source.episodes.names[self._place]

    @property
    def source(self) -> str:
        """The file that it came from."""
        return self._source.origins[int(self._source.episodes.origins[self._place])].path

    @property
    def task(self) -> str | None:
        """Its instruction or the name of its task, if it has one."""
        return self._source.episodes.tasks[self._place]

    @property
    def labels(self) -> dict[str, str]:
        """The labels that it has, such as `{"game": "Celeste"}`."""
        columns = self._source.episodes.labels
        return {name: text for name, texts in columns.items() if (text := texts[self._place]) is not None}

    @property
    def game(self) -> str | None:
        """The game that was played, if it has that label."""
        return self.labels.get(GAME)

    @property
    def ending(self) -> str:
        """terminated, truncated, unfinished or unknown."""
        return ENDINGS[int(self._source.episodes.endings[self._place])]

    @property
    def attributes(self) -> dict[str, Any]:
        """Whatever else its source said of it, as JSON values."""
        return self._source.attributes(self._place)

    @property
    def final(self) -> dict[str, Array]:
        """The row after the last step, for the fields that have one."""
        names = [name for name, present in self._source.episodes.finals.items() if present[self._place]]
        return {name: self._source.read_final(name, np.array([self._place]))[0] for name in names}

    @property
    def arrays(self) -> dict[str, Array]:
        """The arrays that belong to the episode as a whole, such as `initial_state`."""
        source = self._source
        return {
            name: source.read_episode_field(name, np.array([self._place]))[0]
            for name in source.episode_fields
        }
