"""Contexts from episodes in memory."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from epistore.batches.contexts.source import ContextSource, Held
from epistore.schemas.contexts import LANGUAGE
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Array, Field
from epistore.store.arrays.columns import ArrayColumn, Column


class TensorSource(ContextSource):
    """Contexts from episodes in memory.

    Example:
        >>> source = TensorSource([{"obs": np.zeros((50, 3)), "action": np.zeros((50, 2))}])
    """

    def __init__(
        self,
        episodes: Iterable[Mapping[str, Any]] | Mapping[str, Any],
        budget: int | None = None,
        *,
        tasks: Sequence[str] = (),
        subtasks: Sequence[str] = (),
    ) -> None:
        """Copies the episodes, so that their buffers can be used again.

        Args:
            episodes: An iterable of dicts of arrays, or one dict or TensorDict of [episodes, steps, ...].
            budget: The most contexts that each episode gives. None is no limit.
            tasks: The texts that the field `task_index` numbers.
            subtasks: The texts that the field `subtask_index` numbers.
        """
        from epistore.jobs.live.episodes import Numbers, spread

        super().__init__(budget)
        numbers, lengths, parts = Numbers(), list[int](), dict[str, list[Array]]()
        for index, episode in enumerate(_unstacked(episodes) if isinstance(episodes, Mapping) else episodes):
            try:
                arrays, length = numbers.of(spread(episode))
            except DataError as error:
                raise error.at(episode=index) from None
            lengths.append(length)
            if not length:
                continue
            for name, field in numbers.fields.items():
                parts.setdefault(name, []).append(arrays[name].astype(field.dtype))  # buffers may be reused
        if not parts:
            raise UsageError("the episodes have no steps.", "Pass at least one that has some.")
        self._fields = numbers.fields
        for name, given in zip(LANGUAGE.values(), (tasks, subtasks), strict=True):
            if name in self._fields:
                self._fields[name] = self._fields[name].replace(labels=tuple(numbers.labels[name] or given))
            elif given:
                raise UsageError(f"texts were given for {name}, but the episodes have no such field.")
        self._columns = {name: ArrayColumn(np.concatenate(parts.pop(name))) for name in self._fields}
        sizes = np.array(lengths)
        self._held = Held(np.arange(len(sizes)), sizes.cumsum() - sizes, sizes, np.zeros_like(sizes))

    @property
    def fields(self) -> Mapping[str, Field]:
        return self._fields

    def hold(self) -> contextlib.AbstractContextManager[Held]:
        return contextlib.nullcontext(self._held)

    def column(self, name: str) -> Column:
        return self._columns[name]


def _unstacked(stacked: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for key, values in stacked.items():
        if not np.iterable(values):
            raise UsageError(f"'{key}' has no axis of episodes.", "Give each as [episodes, steps, ...].")
    parts = {key: list(_unstacked(v) if isinstance(v, Mapping) else v) for key, v in stacked.items()}
    if len({len(part) for part in parts.values()}) > 1:
        counts = ", ".join(f"{key} {len(part)}" for key, part in parts.items())
        raise UsageError(f"the first axes differ: {counts}.", "Give each as [episodes, steps, ...].")
    return (dict(zip(parts, values, strict=True)) for values in zip(*parts.values(), strict=True))
