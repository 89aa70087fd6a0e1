"""Shuffling any number of items in constant memory."""

from collections.abc import Iterator, Mapping, Sized

import numpy as np
from torch.utils.data import Sampler

from epistore.batches.samplers.ranks import Ranks
from epistore.prep.shuffling import locally_permuted, permuted
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number

_AT_ONCE = 1 << 13


class ShuffleSampler(Sampler[int]):
    """Each index once an epoch, over all ranks, in an order that depends on the seed and the epoch alone.

    With `block`, it draws on `blocks` runs of that many neighbours at a time, which keeps reads local.
    Ranks get equal shares: a few indices come twice, or with `drop_last` not at all. Each pass is a new
    epoch, unless `set_epoch` names one.
    """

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
        self._size = len(data) if isinstance(data, Sized) else whole_number("data", data, 0)
        self._seed = whole_number("seed", seed, 0)
        self._drop_last = drop_last
        self._ranks = Ranks(rank, world_size)
        self._block = 0 if block is None else whole_number("block", block)
        self._blocks = whole_number("blocks", blocks)
        self._epoch = self._start = self._given = 0
        self._begun = False

    def __len__(self) -> int:
        share, rest = divmod(self._size, self._ranks.world_size)
        return share + bool(rest and not self._drop_last)

    def set_epoch(self, epoch: int) -> None:
        """A position that was loaded for this epoch still holds."""
        if whole_number("epoch", epoch, 0) != self._epoch or self._begun:
            self._epoch, self._start, self._given, self._begun = epoch, 0, 0, False

    def __iter__(self) -> Iterator[int]:
        if self._begun:
            self.set_epoch(self._epoch + 1)
        self._begun, key, share = True, [self._seed, self._epoch], len(self)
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
        """A DataLoader with workers runs ahead: pass the number of `items` taken from its current pass."""
        position = self._start + (self._given if items is None else whole_number("items", items, 0))
        epoch, position = (
            (self._epoch + 1, 0) if self._begun and position >= len(self) else (self._epoch, position)
        )
        return self._layout() | {"seed": self._seed, "epoch": epoch, "position": position}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        for name, own in self._layout().items():
            if state.get(name) != own:
                raise UsageError(
                    f"this state has {name} {state.get(name)}, and the sampler {own}.", "Start a new epoch."
                )
        self._seed, self._epoch, self._start = state["seed"], state["epoch"], state["position"]
        self._given, self._begun = 0, False

    def _layout(self) -> dict[str, int]:
        return {"size": self._size, "share": len(self), "block": self._block, "blocks": self._blocks}
