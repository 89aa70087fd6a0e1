"""Giving episodes a task, wherever a source keeps one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from epistore.converters.assembly.naming import LANGUAGE_KEYS, STEP_LANGUAGE_KEYS
from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source
from epistore.schemas.wording import counted


@dataclass(frozen=True)
class FillTasks:
    """`--task`: the task of the episodes that have none."""

    text: str

    def __call__(self, source: Source) -> Source:
        tasks = {episode: self.text for episode, own in enumerate(source.episodes.tasks) if not own}
        result = Retasked(source, tasks, keeps_steps_own=True)
        total = counted(len(source.episodes), "episode")
        result.account.note(
            f"--task fills in the task of {len(tasks):,} of {total}. Any others have their own."
        )
        return result


class Retasked(Forwarding):
    """Some episodes, by position, with new tasks. Datasets prefer a step's own task, so those change too.

    With `keeps_steps_own`, only the steps that have none get it.
    """

    def __init__(self, inner: Source, tasks: Mapping[int, str], *, keeps_steps_own: bool = False) -> None:
        super().__init__(inner)
        self._tasks, self._keeps_steps_own = tasks, keeps_steps_own
        texts = [tasks.get(episode, own) for episode, own in enumerate(inner.episodes.tasks)]
        self.episodes = inner.episodes.replace(tasks=texts)
        self._by_step = [name for name, field in inner.fields.items() if _holds_tasks(field)]
        if "task_index" in self._by_step:
            numbered = inner.fields["task_index"]
            labels = (
                *numbered.labels,
                *(t for t in dict.fromkeys(tasks.values()) if t not in numbered.labels),
            )
            dtype = numbered.dtype if len(labels) <= np.iinfo(numbered.dtype).max else "int64"
            self.fields = {**inner.fields, "task_index": numbered.replace(labels=labels, dtype=dtype)}

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        found = self.inner.read(names, start, stop)
        for name in set(names) & set(self._by_step):
            owners = self.episodes.ends.searchsorted(np.arange(start, stop), "right")
            found[name] = self._retasked(self.fields[name], found[name], owners)
        return found

    def read_final(self, name: str, episodes: Array) -> Array:
        values = self.inner.read_final(name, episodes)
        return self._retasked(self.fields[name], values, episodes) if name in self._by_step else values

    def attributes(self, episode: int) -> dict[str, Any]:
        attributes = self.inner.attributes(episode)
        if episode not in self._tasks:
            return attributes
        keys = [key for key in LANGUAGE_KEYS if isinstance(attributes.get(key), str)]
        return attributes | dict.fromkeys(keys, self._tasks[episode])

    def _retasked(self, field: Field, values: Array, owners: Array) -> Array:
        result = values.astype(field.numpy_dtype).ravel()
        is_open = np.ones(len(result), bool)
        if self._keeps_steps_own and field.labels:
            known = self.inner.fields[field.name].labels
            is_open = ~np.isin(result, [number for number, text in enumerate(known) if text])
        elif self._keeps_steps_own:
            is_open = result == ""
        for episode in self._tasks.keys() & set(owners.tolist()):
            text = self._tasks[episode]
            result[is_open & (owners == episode)] = field.labels.index(text) if field.labels else text
        return result.reshape(values.shape)


def _holds_tasks(field: Field) -> bool:
    if field.width != 1:
        return False
    if field.name == "task_index":
        return bool(field.labels) and field.numpy_dtype.kind in "iu"
    return field.kind == "text" and re.split(r"[/.]", field.name.lower())[-1] in STEP_LANGUAGE_KEYS
