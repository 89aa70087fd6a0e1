"""Which of the processes of a distributed run this is."""

import os
from typing import Any

from torch import distributed

from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number


class Ranks:
    """As given; else by torch.distributed, which may start later; else by torchrun's variables."""

    def __init__(self, rank: int | None = None, world_size: int | None = None) -> None:
        self._rank = None if rank is None else whole_number("rank", rank, 0)
        self._size = None if world_size is None else whole_number("world_size", world_size)

    def __getstate__(self) -> dict[str, Any]:
        return {"_rank": self.rank, "_size": self.world_size}  # a spawned worker is in no process group

    @property
    def rank(self) -> int:
        if self._rank is not None:
            return self._rank
        return distributed.get_rank() if _started() else int(os.environ.get("RANK", 0))

    @property
    def world_size(self) -> int:
        if self._size is not None:
            return self._size
        return distributed.get_world_size() if _started() else int(os.environ.get("WORLD_SIZE", 1))

    def both(self) -> tuple[int, int]:
        if self.rank >= self.world_size:
            raise UsageError(f"rank is {self.rank}, but world_size is {self.world_size}.", "Pass both.")
        return self.rank, self.world_size


def _started() -> bool:
    return distributed.is_available() and distributed.is_initialized()
