"""Batches of items of about one length."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from epistore.batches.samplers.ranks import Ranks
from epistore.schemas.windows import whole_number


class LengthGroupedOrder:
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
        self._lengths = np.asarray(getattr(lengths, "lengths", lengths))
        self.batch_size = whole_number("batch_size", batch_size)
        self._pool = whole_number("pool", pool)
        self._seed = whole_number("seed", seed, 0)
        self._drop_last = drop_last
        self._ranks = Ranks(rank, world_size)
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass.

        Args:
            epoch: The epoch's number, from 0.
        """
        self._epoch = whole_number("epoch", epoch, 0)

    def __len__(self) -> int:
        return self._ranks.steps(len(self._lengths), self.batch_size, self._drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.default_rng([self._epoch, self._seed])
        rank, ranks = self._ranks.both()
        self._epoch += 1
        step = self.batch_size * ranks
        order = rng.permutation(len(self._lengths))[: len(self) * step]
        pools = np.arange(len(order)) // (step * self._pool)
        order = order[np.lexsort((-self._lengths[order], pools))]
        for number in rng.permutation(len(self)).tolist():
            shared = order[number * step : (number + 1) * step]
            yield np.resize(shared, max(ranks, len(shared)))[rank::ranks].tolist()
