"""Shuffling any number of items in constant memory."""

from collections.abc import Iterator, Sized

import numpy as np

from epistore.batches.base import Batches
from epistore.batches.samplers.order import Order
from epistore.batches.samplers.runs import cache_runs
from epistore.batches.samplers.wrappers import Wrapper
from epistore.prep.sampling.shuffling import locally_permuted, permuted
from epistore.schemas.windows import whole_number

_AT_ONCE, _AT_ONCE_IN_BLOCKS = 1 << 15, 1 << 13  # indices. Blocks take longer, and the first batch waits.


class ShuffleOrder(Order[int]):
    """Each index once an epoch, over all ranks, in an order that depends on the seed and the epoch alone."""

    def __init__(
        self,
        data: Sized | int,
        seed: int = 0,
        *,
        block: int | None = None,
        blocks: int = 64,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        """Each pass is a new epoch, unless `set_epoch` names one.

        Args:
            data: A dataset, or its length.
            seed: Chooses the order. It must be the same on all ranks.
            block: Draws from runs of this many neighbours, which keeps reads local. None draws from all.
                A dataset of video then keeps the runs' decoded frames, in memory that its workers share.
            blocks: With `block`, how many runs are drawn from at a time.
            drop_last: Evens out the ranks' shares by leaving a few indices out, instead of repeating a few.
            rank: This process's number. By default that of torch.distributed, or else `RANK`.
            world_size: The number of processes. By default that of torch.distributed, or else `WORLD_SIZE`.
        """
        super().__init__(seed, rank, world_size)
        self._size = len(data) if isinstance(data, Sized) else whole_number("data", data, 0)
        self._drop_last = drop_last
        self._block = 0 if block is None else whole_number("block", block)
        self._blocks = whole_number("blocks", blocks)
        if self._block and isinstance(data, Batches):
            cache_runs(data._videos(), self._block, self._blocks)

    def _length(self, wrapper: Wrapper | None) -> int:
        if wrapper is None:
            return self._ranks.steps(self._size, 1, self._drop_last)
        return self._size - self._size % wrapper.ranks if self._drop_last else self._size

    def _entries(self, epoch: int, start: int, wrapper: Wrapper | None) -> Iterator[int]:
        key, share = [self._seed, epoch], self._length(wrapper)
        first = 0 if wrapper else self._ranks.both()[0] * share
        count = _AT_ONCE_IN_BLOCKS if self._block else _AT_ONCE
        for offset in range(start, share, count):
            positions = (first + np.arange(offset, min(offset + count, share))) % self._size
            if self._block:
                indices = locally_permuted(positions, self._size, key, self._block, self._blocks)
            else:
                indices = permuted(positions, self._size, key)
            yield from indices.tolist()

    def _layout(self) -> dict[str, int]:
        return {"size": self._size, "block": self._block, "blocks": self._blocks}
