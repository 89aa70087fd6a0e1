"""Giving episodes a task, wherever a source keeps one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, STEP_LANGUAGE_KEYS
from epistore.jobs.transforms.base import Forwarding
from epistore.schemas.fields import Array, Field, Ints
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
        others = " The others have their own." if len(tasks) < len(source.episodes) else ""
        result.account.note(f"--task fills in the task of {len(tasks):,} of {total}.{others}")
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
        numbered = [name for name in self._by_step if inner.fields[name].labels]
        self.fields = {
            **inner.fields,
            **{name: _with_labels(inner.fields[name], tasks.values()) for name in numbered},
        }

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
        old, new = self.inner.episodes.tasks[episode], self._tasks[episode]
        changed: dict[str, Any] = {key: new for key in LANGUAGE_KEYS if isinstance(attributes.get(key), str)}
        if isinstance(attributes.get("tasks"), list):  # LeRobot's, among which GR00T lists other annotations
            changed["tasks"] = [new if text == old else text for text in attributes["tasks"]]
        return attributes | changed

    def take_episodes(self, chosen: Ints) -> Self:
        part, tasks = super().take_episodes(chosen), self._tasks
        part._tasks = {place: tasks[own] for place, own in enumerate(chosen.tolist()) if own in tasks}
        return part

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
    """As texts, or as numbers of texts, such as GR00T's `annotation.human.action.task_description`."""
    word = re.split(r"[/.]", field.name.lower())[-1]
    is_named = field.name == "task_index" or word in STEP_LANGUAGE_KEYS
    is_numbered = bool(field.labels) and field.numpy_dtype.kind in "iu"
    return field.width == 1 and is_named and (field.kind == "text" or is_numbered)


def _with_labels(field: Field, texts: Iterable[str]) -> Field:
    labels = (*field.labels, *(text for text in dict.fromkeys(texts) if text not in field.labels))
    dtype = field.dtype if len(labels) <= np.iinfo(field.dtype).max else "int64"
    return field.replace(labels=labels, dtype=dtype)
