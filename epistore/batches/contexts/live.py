"""Contexts from a buffer that another process fills."""

import contextlib
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from epistore.batches.contexts.source import ContextSource, Held
from epistore.schemas.errors import ProducerError, UsageError
from epistore.schemas.fields import Field
from epistore.schemas.windows import whole_number
from epistore.store.arrays.columns import ArrayColumn, Column
from epistore.store.memory.ring import Ring
from epistore.store.writing.staging import check_target

_POLL_SECONDS = 0.002


class LiveSource(ContextSource):
    """Contexts from the newest episodes of a simulator that runs in a process of its own.

    If the producer raises or dies, the next read raises `ProducerError`.

    Example:
        >>> def play():
        ...     while True:
        ...         yield {"obs": np.random.rand(50, 3), "action": np.random.rand(50, 2)}
        >>> with LiveSource(play, capacity=10_000) as source:
        ...     batches = list(ContextDataset(source, batch_size=32, max_batches=10))
    """

    def __init__(
        self,
        produce: Callable[[], Iterable[Mapping[str, Any]]],
        capacity: int = 100_000,
        budget: int | None = None,
        *,
        timeout: float | None = 60.0,
        record: str | PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Starts the producer. It runs until the source is closed.

        Args:
            produce: A function without arguments that creates the simulator and yields episode dicts.
            capacity: Steps that the buffer holds. The oldest episodes make way for new ones.
            budget: The most contexts that each episode gives. None is no limit.
            timeout: Seconds that a reader waits for episodes that it can use. None is for ever.
            record: The path of a store, which has every episode once the source is closed.
            overwrite: Lets `record` replace an existing store.
        """
        from epistore.jobs.live.process import Producer

        super().__init__(budget)
        self.capacity, self.timeout = whole_number("capacity", capacity), timeout
        if not callable(produce):
            raise UsageError(f"produce is a {type(produce).__name__}.", "Pass the function, not its result.")
        try:
            function = cloudpickle.dumps(produce)
        except (TypeError, pickle.PicklingError) as error:
            remedy = "Create the simulator inside the function."
            raise UsageError(f"produce cannot be sent to another process: {error}.", remedy) from None
        target = None if record is None else Path(record).expanduser().resolve()
        if target is not None:
            check_target(target, overwrite, [])
        self.producer = Producer(function, self.capacity, target)
        self._ring: Ring | None = None
        self._held: tuple[range, Held] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_ring": None}

    @property
    def produced(self) -> int:
        """Episodes so far, those that were replaced included."""
        if self._ring is None and Ring.exists(self.producer.folder):
            self._ring = Ring(self.producer.folder, self.capacity)
        return 0 if self._ring is None else self._ring.numbers.stop

    def wait(self, episodes: int = 1, timeout: float | None = None) -> None:
        """Returns once enough episodes were produced.

        Args:
            episodes: How many, counted from the producer's start.
            timeout: The most seconds to wait. The default is the source's.

        Raises:
            TimeoutError: The producer is still running, but has given too few.
            ProducerError: It has ended with too few.
        """
        timeout = self.timeout if timeout is None else timeout
        if self._reaches(whole_number("episodes", episodes), time.monotonic(), timeout):
            return
        count = f"{self.produced:,} of the {episodes:,} episodes that were waited for"
        if self.producer.check():
            raise TimeoutError(f"after {timeout} s, the producer has given {count}. Raise the timeout.")
        raise ProducerError(f"the producer ended with {count}.", "Have it yield more.")

    def _reaches(self, episodes: int, since: float, timeout: float | None) -> bool:
        while True:
            running = self.producer.check()
            if self.produced >= episodes:
                return True
            if not running or (timeout is not None and time.monotonic() - since >= timeout):
                return False
            time.sleep(_POLL_SECONDS)

    def wait_for_more(self, held: Held, since: float) -> bool:
        in_time = self.timeout is None or time.monotonic() - since < self.timeout
        return in_time and self._reaches(int(held.numbers.max(initial=-1)) + 2, since, self.timeout)

    def _ready(self) -> Ring:
        self.wait()
        assert self._ring is not None
        return self._ring

    @property
    def fields(self) -> Mapping[str, Field]:
        return (self._ring or self._ready()).fields

    @contextlib.contextmanager
    def hold(self) -> Iterator[Held]:
        with (ring := self._ready()).holding():
            if self._held is None or self._held[0] != ring.numbers:
                numbers = np.arange(ring.numbers.start, ring.numbers.stop)
                self._held = ring.numbers, Held(numbers, *ring.spans(), np.zeros_like(numbers))
            yield self._held[1]

    def column(self, name: str) -> Column:
        return ArrayColumn((self._ring or self._ready()).arrays[name])

    def labels(self, name: str) -> Sequence[str | None]:
        return [text for field, text in self._ready().texts() if field == name]

    def close(self) -> None:
        self._ring = None
        self.producer.stop()
