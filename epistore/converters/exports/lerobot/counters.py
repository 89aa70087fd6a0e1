"""The columns that are made for LeRobot: its five counters, and a joined state."""

from collections.abc import Sequence

import numpy as np

from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source

STATE = "observation.state"
COUNTERS = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}


class MadeColumns:
    """Read by rows, as a source is, so that no column is ever whole in memory."""

    def __init__(self, source: Source, fps: float, states: list[str]) -> None:
        self._source, self._fps, self._states = source, fps, states
        episodes = source.episodes
        self.numbers = np.flatnonzero(episodes.lengths)  # the source's episode for each of LeRobot's
        self._starts = episodes.starts[self.numbers]
        own_tasks = source.fields.get("task_index")
        self.task_field = own_tasks if own_tasks and own_tasks.labels else None
        tasks = self.task_field.labels if self.task_field else dict.fromkeys(episodes.tasks)
        self.tasks = [task or "" for task in tasks]
        self._task_numbers = {task: number for number, task in enumerate(self.tasks)}
        self.fields = {name: Field.of(name, dtype, ()) for name, dtype in COUNTERS.items()}
        if states:
            width = sum(source.fields[name].width for name in states)
            self.fields[STATE] = Field.of(STATE, "float32", (width,))

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        return {name: self._column(name, start, stop).astype(self.fields[name].dtype) for name in names}

    def _column(self, name: str, start: int, stop: int) -> Array:
        if name == STATE:
            parts = self._source.read(self._states, start, stop)
            return np.hstack([parts[key].reshape(stop - start, -1) for key in self._states])
        rows = np.arange(start, stop)
        episodes = self._starts.searchsorted(rows, "right") - 1
        if name == "task_index":
            return self._task_indices(episodes, start, stop)
        steps = rows - self._starts[episodes]
        counts = {
            "timestamp": steps / self._fps,
            "frame_index": steps,
            "episode_index": episodes,
            "index": rows,
        }
        return np.asarray(counts[name])

    def _task_indices(self, episodes: Array, start: int, stop: int) -> Array:
        if self.task_field:
            return self._source.read(["task_index"], start, stop)["task_index"].ravel()
        indices, lengths = np.unique(episodes, return_counts=True)
        tasks = [self._source.episodes.tasks[number] or "" for number in self.numbers[indices].tolist()]
        return np.repeat([self._task_numbers[task] for task in tasks], lengths)
