"""Batches of items of about one length."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from epistore.batches.samplers.order import Order
from epistore.batches.samplers.wrappers import Wrapper
from epistore.schemas.fields import Array
from epistore.schemas.windows import whole_number


class LengthGroupedOrder(Order[list[int]]):
    """Shuffles, sorts each `pool` batches' worth of items by length, and shuffles the batches."""

    def __init__(
        self,
        lengths: Any,
        batch_size: int,
        *,
        seed: int = 0,
        drop_last: bool = False,
        pool: int = 50,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        """Each pass is a new epoch, unless `set_epoch` names one.

        Args:
            lengths: Each item's length, or a dataset with `lengths`, such as a ChatDataset.
            batch_size: Items in a batch, on each rank.
            seed: Chooses the order. It must be the same on all ranks.
            drop_last: Leaves out a last step that is not full. Otherwise every rank gets a batch in it, for
                which a few items may be repeated.
            pool: How many batches' worth of items are sorted together. More saves more padding.
            rank: This process's number. By default that of torch.distributed, or else `RANK`.
            world_size: The number of processes. By default that of torch.distributed, or else `WORLD_SIZE`.
        """
        super().__init__(seed, rank, world_size)
        self._lengths = np.asarray(getattr(lengths, "lengths", lengths))
        self.batch_size = whole_number("batch_size", batch_size)
        self._pool = whole_number("pool", pool)
        self._drop_last = drop_last

    @property
    def sampler(self) -> Self:
        """Itself, since Accelerate and Lightning call `set_epoch` on a batch sampler's `sampler`."""
        return self

    def _length(self, wrapper: Wrapper | None) -> int:
        if wrapper is None:
            return self._ranks.steps(len(self._lengths), self.batch_size, self._drop_last)
        return -(-self._used(self._stride(wrapper)) // self.batch_size)

    def _stride(self, wrapper: Wrapper) -> int:
        return 1 if wrapper.splits_batches else wrapper.ranks

    def _entries(self, epoch: int, start: int, wrapper: Wrapper | None) -> Iterator[list[int]]:
        if wrapper is None:
            rank, ranks = self._ranks.both()
            for step in self._steps(epoch, ranks)[start:]:
                yield np.resize(step, max(ranks, len(step)))[rank::ranks].tolist()
            return
        # Accelerate drops a step that has a short batch, unless it is the last.
        steps = sorted(self._steps(epoch, self._stride(wrapper)), key=len, reverse=True)
        size = self.batch_size
        batches = [step[first : first + size] for step in steps for first in range(0, len(step), size)]
        for batch in batches[start:]:
            yield batch.tolist()

    def _used(self, ranks: int) -> int:
        """The number of items in an epoch."""
        count = len(self._lengths)
        return count - count % (self.batch_size * ranks) if self._drop_last else count

    def _steps(self, epoch: int, ranks: int) -> list[Array]:
        """For each step, the items of all ranks."""
        rng = np.random.default_rng([epoch, self._seed])
        size = self.batch_size * ranks
        order = rng.permutation(len(self._lengths))[: self._used(ranks)]
        pools = np.arange(len(order)) // (size * self._pool)
        order = order[np.lexsort((-self._lengths[order], pools))]
        firsts = rng.permutation(np.arange(0, len(order), size))
        return [order[first : first + size] for first in firsts.tolist()]

    def _layout(self) -> dict[str, int]:
        return {"size": len(self._lengths), "batch_size": self.batch_size, "pool": self._pool}
