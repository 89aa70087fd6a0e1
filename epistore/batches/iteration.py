"""Shuffled batches for a training loop, gathered ahead in threads."""

import itertools
import threading
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from epistore.batches.base import Batches, Item
from epistore.batches.samplers.order import Order
from epistore.batches.samplers.ranks import Ranks
from epistore.batches.samplers.shuffle import ShuffleOrder
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number

_AHEAD = 2  # batches for each thread


def iterate(
    data: Batches,
    batch_size: int,
    *,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    epochs: int | None = None,
    threads: int = 2,
) -> "BatchIterator":
    """Shuffled batches without end, in an order that does not depend on the number of threads.

    Each epoch is shuffled anew. A batch runs on into the next epoch, so all have one shape and nothing is
    dropped. A mixture's parts are drawn by their weights.

    Example:
        >>> batches = iterate(Windows("reach.zarr"), batch_size=64, seed=0)
        >>> batch = next(batches)
        >>> state = batches.state_dict()  # to keep with a checkpoint

    Args:
        data: `Windows`, `Returns`, `Transitions` or a `Mixture`.
        batch_size: The items in a batch of this rank.
        seed: Chooses the order. It must be the same on all ranks.
        rank: This process's number, such as `jax.process_index()`. By default that of torch.distributed, or
            else `RANK`.
        world_size: The number of processes, such as `jax.process_count()`. Pass it together with `rank`.
        epochs: Ends after this many passes, with a last batch that may be short. None never ends.
        threads: How many threads gather ahead. With 0, the caller's thread gathers each batch.

    Returns:
        An iterator of what `data.batch` gives, with `state_dict()` and `load_state_dict(state)`.
    """
    if not isinstance(data, Batches):
        cause = f"iterate takes a dataset of epistore.batches, but data is of type {type(data).__name__}."
        raise UsageError(cause, "Pass one such as Windows(store).")
    if not len(data):
        raise UsageError("the dataset has no items to iterate over.", "Check its split and its horizons.")
    if rank is None and world_size not in (None, 1):
        raise UsageError("world_size is given without rank, so all processes might read alike.", "Pass both.")
    rank, world_size = Ranks(rank, world_size).both()
    if sampler := getattr(data, "sampler", None):
        order = sampler(seed, rank=rank, world_size=world_size)
    else:
        order = ShuffleOrder(data, seed, rank=rank, world_size=world_size)
    return BatchIterator(
        data,
        order,
        batch_size=whole_number("batch_size", batch_size),
        epochs=None if epochs is None else whole_number("epochs", epochs),
        threads=whole_number("threads", threads, 0),
    )


class BatchIterator(Iterator[Item]):
    """What `iterate` returns. Its threads start with the first batch, and end when it is closed or dropped.

    An error in a thread is raised in place of the batch that caused it. The position stays before that batch.
    """

    def __init__(
        self, data: Batches, order: Order[int], *, batch_size: int, epochs: int | None, threads: int
    ) -> None:
        self._data, self._order = data, order
        self._batch_size, self._epochs, self._threads = batch_size, epochs, threads
        self._settings = order.state_dict()
        self._share = len(order)  # of an epoch, for this rank
        self._used = 0  # items handed out, over all epochs
        self._batches: Generator[tuple[int, Item], None, None] | None = None
        self._lock = threading.RLock()

    def __next__(self) -> Item:
        with self._lock:
            if self._batches is None:
                self._order.load_state_dict(self.state_dict())
                indices = _index_batches(self._order, self._batch_size, self._items_left())
                self._batches = _gathered(self._data, indices, self._threads)
            try:
                count, batch = next(self._batches)
            except BaseException:
                self.close()
                raise
            self._used += count
            return batch

    def _items_left(self) -> int | None:
        return None if self._epochs is None else max(0, self._epochs * self._share - self._used)

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch that was handed out, whatever the threads have read since.

        Returns:
            Plain integers, which are the same on all ranks.
        """
        epoch, position = divmod(self._used, self._share)
        return self._settings | {"epoch": epoch, "position": position}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Goes on from a saved place, with the seed of the run that saved it.

        Args:
            state: The `state_dict()` of an iterator over the same data, with the same number of ranks.
        """
        if not isinstance(state, Mapping) or not self._settings.keys() <= state.keys():
            cause = "this is not the state of an iterator over such a dataset."
            raise UsageError(cause, "Pass the result of its state_dict().")
        place = {key: whole_number(f"state[{key!r}]", state[key], 0) for key in ("seed", "epoch", "position")}
        with self._lock:
            self.close()
            self._order.load_state_dict({**state, **place})
            self._settings = self._settings | {"seed": place["seed"]}
            self._used = place["epoch"] * self._share + place["position"]

    def close(self) -> None:
        """Ends the threads, each after its present batch. Asking for another batch starts them again."""
        with self._lock:
            if self._batches is not None:
                self._batches.close()
            self._batches = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


# These two do not refer to the iterator, so dropping it closes them at once.


def _index_batches(order: Order[int], batch_size: int, items: int | None) -> Iterator[list[int]]:
    endless = itertools.chain.from_iterable(itertools.repeat(order))  # each pass is the next epoch
    indices = itertools.islice(endless, items)
    while batch := list(itertools.islice(indices, batch_size)):
        yield batch


def _gathered(
    data: Batches, index_batches: Iterator[list[int]], threads: int
) -> Generator[tuple[int, Item], None, None]:
    """Each batch in order, with its size."""

    def gather(indices: list[int]) -> tuple[int, Item]:
        return len(indices), data.batch(indices)

    if not threads:
        for indices in index_batches:
            yield gather(indices)
        return
    pool = ThreadPoolExecutor(threads, "epistore-iterate")
    pending: deque[Future[tuple[int, Item]]] = deque()
    try:
        for indices in index_batches:
            pending.append(pool.submit(gather, indices))
            if len(pending) > threads * _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # the collector may run this in one of those threads
