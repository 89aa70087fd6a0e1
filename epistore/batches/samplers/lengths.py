"""Batches of items of about one length."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from epistore.batches.samplers.ranks import Ranks
from epistore.schemas.windows import whole_number


class LengthGroupedBatchSampler(Sampler[list[int]]):
    """Shuffles, sorts each `pool` batches' worth of items by length, and shuffles the batches.

    `lengths` may be a ChatDataset. Each pass is a new epoch, unless `set_epoch` names one. Ranks share
    each step, and all get a batch: a last step with fewer items than ranks repeats some.
    """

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
        self._lengths, self._drop_last = np.asarray(getattr(lengths, "lengths", lengths)), drop_last
        self.batch_size, self._pool = whole_number("batch_size", batch_size), whole_number("pool", pool)
        self._seed, self._epoch, self._ranks = whole_number("seed", seed, 0), 0, Ranks(rank, world_size)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = whole_number("epoch", epoch, 0)

    def __len__(self) -> int:
        steps, rest = divmod(len(self._lengths), self.batch_size * self._ranks.world_size)
        return steps + bool(rest and not self._drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        rng, (rank, ranks) = np.random.default_rng([self._epoch, self._seed]), self._ranks.both()
        self._epoch += 1
        step = self.batch_size * ranks
        order = rng.permutation(len(self._lengths))[: len(self) * step]
        order = order[np.lexsort((-self._lengths[order], np.arange(len(order)) // (step * self._pool)))]
        for number in rng.permutation(len(self)).tolist():
            shared = order[number * step : (number + 1) * step]
            yield np.resize(shared, max(ranks, len(shared)))[rank::ranks].tolist()
