"""Shuffling any number of items in constant memory."""

from collections.abc import Iterator, Mapping, Sized

import numpy as np

from epistore.batches.samplers.ranks import Ranks
from epistore.prep.shuffling import locally_permuted, permuted
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number

_AT_ONCE = 1 << 13


class ShuffleOrder:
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
            blocks: With `block`, how many runs are drawn from at a time.
            drop_last: Evens out the ranks' shares by leaving a few indices out, instead of repeating a few.
            rank: This process's number. By default that of torch.distributed, or else `RANK`.
            world_size: The number of processes. By default that of torch.distributed, or else `WORLD_SIZE`.
        """
        self._size = len(data) if isinstance(data, Sized) else whole_number("data", data, 0)
        self._seed = whole_number("seed", seed, 0)
        self._drop_last = drop_last
        self._ranks = Ranks(rank, world_size)
        self._block = 0 if block is None else whole_number("block", block)
        self._blocks = whole_number("blocks", blocks)
        self._epoch = self._start = self._given = 0
        self._begun = False

    def __len__(self) -> int:
        return self._ranks.steps(self._size, 1, self._drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass. A position that was loaded for this epoch still holds.

        Args:
            epoch: The epoch's number, from 0.
        """
        if whole_number("epoch", epoch, 0) != self._epoch or self._begun:
            self._epoch, self._start, self._given, self._begun = epoch, 0, 0, False

    def __iter__(self) -> Iterator[int]:
        if self._begun:
            self.set_epoch(self._epoch + 1)
        self._begun = True
        key, share = [self._seed, self._epoch], len(self)
        first = self._ranks.both()[0] * share
        for start in range(self._start, share, _AT_ONCE):
            positions = (first + np.arange(start, min(start + _AT_ONCE, share))) % self._size
            if self._block:
                indices = locally_permuted(positions, self._size, key, self._block, self._blocks)
            else:
                indices = permuted(positions, self._size, key)
            for index in indices.tolist():
                self._given += 1
                yield index

    def state_dict(self, items: int | None = None) -> dict[str, int]:
        """The place from which to go on after a restart.

        Args:
            items: How many indices of the current pass were used. Pass it for a DataLoader with workers,
                which runs ahead. The default is all that were handed out.

        Returns:
            Plain integers, for `load_state_dict`.
        """
        position = self._start + (self._given if items is None else whole_number("items", items, 0))
        epoch = self._epoch
        if self._begun and position >= len(self):
            epoch, position = epoch + 1, 0
        return self._layout() | {"seed": self._seed, "epoch": epoch, "position": position}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next pass go on from a saved place.

        Args:
            state: The `state_dict()` of a sampler with the same length, blocks and number of ranks.
        """
        for name, own in self._layout().items():
            if state.get(name) != own:
                cause = f"this state has {name} {state.get(name)}, and the sampler {own}."
                raise UsageError(cause, "Start a new epoch.")
        self._seed, self._epoch, self._start = state["seed"], state["epoch"], state["position"]
        self._given, self._begun = 0, False

    def _layout(self) -> dict[str, int]:
        return {"size": self._size, "share": len(self), "block": self._block, "blocks": self._blocks}
