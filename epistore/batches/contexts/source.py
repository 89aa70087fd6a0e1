"""What `ContextDataset` asks of a source."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self

import numpy as np

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, Ints
from epistore.schemas.windows import whole_number
from epistore.store.arrays.columns import Column


class Held(NamedTuple):
    """The episodes that a source holds, by rising number. A number stands for the same steps for ever."""

    numbers: Ints
    starts: Ints
    lengths: Ints
    origins: Ints


class ContextSource(ABC):
    """Episodes as rows of numeric fields, from which a `ContextDataset` draws.

    Your own source subclasses this, with `fields`, `hold` and `column`. A `with` block closes a source.
    """

    def __init__(self, budget: int | None = None) -> None:
        """Sets up the budgets. A source that has them cannot go into a DataLoader's worker.

        Args:
            budget: The most contexts that each episode gives. None is no limit.
        """
        self.budget = None if budget is None else whole_number("budget", budget)
        self.ledger = None if self.budget is None else Ledger(self.budget)

    @property
    @abstractmethod
    def fields(self) -> Mapping[str, Field]:
        """The source's fields, by name."""

    @abstractmethod
    def hold(self) -> AbstractContextManager[Held]:
        """Keeps the episodes from changing while they are read.

        Returns:
            A context manager that gives their numbers, first rows, lengths and source files. It gives the
            same object for as long as the episodes are the same.
        """

    @abstractmethod
    def column(self, name: str) -> Column:
        """Gives access to a field's rows, which are to be read inside `hold`.

        Args:
            name: A key of `fields`.

        Returns:
            A column, whose `take(rows)` gives those rows in a fresh array.
        """

    def labels(self, name: str) -> Sequence[str | None]:
        """The texts that a field's values number.

        Args:
            name: A key of `fields`, such as "task_index".

        Returns:
            The text for each value, or nothing if the field has no texts.
        """
        return self.fields[name].labels

    def wait_for_more(self, held: Held, since: float) -> bool:
        """Waits for new episodes, when those at hand cannot fill a batch.

        Args:
            held: The episodes at hand, as `hold` gave them.
            since: The `time.monotonic()` at which the batch was asked for.

        Returns:
            True once there are others, or False if none will come in time.
        """
        return False

    def close(self) -> None:  # noqa: B027 (not every source has something to free)
        """Frees what the source holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Ledger:
    """Contexts delivered from each episode. It lives in one process: a copy would spend the budget again."""

    def __init__(self, budget: int) -> None:
        self._budget, self._pid, self.lock = budget, os.getpid(), threading.RLock()
        self.first, self.spent = 0, np.zeros(0, np.int64)

    def __getstate__(self) -> Any:
        raise self._refusal()

    @staticmethod
    def _refusal() -> UsageError:
        cause = "a source with a budget cannot be copied into a worker: each copy would spend all of it."
        return UsageError(cause, "Use num_workers=0, or leave the budget out.")

    def follow(self, held: Held) -> None:
        """Forgets the episodes that are gone, and opens accounts for new ones."""
        if os.getpid() != self._pid:
            raise self._refusal()
        if len(held.numbers):
            first, stop = int(held.numbers[0]), int(held.numbers[-1]) + 1
            if (first, stop) != (self.first, self.first + len(self.spent)):
                kept = self.spent[first - self.first :]
                self.first, self.spent = first, np.pad(kept, (0, stop - first - len(kept)))

    def left(self, numbers: Ints) -> Ints:
        return np.maximum(self._budget - self.spent[numbers - self.first], 0)

    def charge(self, numbers: Ints) -> None:
        np.add.at(self.spent, numbers - self.first, 1)
