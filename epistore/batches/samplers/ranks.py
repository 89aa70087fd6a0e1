"""Which of the processes of a distributed run this is."""

import os
import sys
from typing import Any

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
        group = _process_group()
        return int(group.get_rank()) if group else int(os.environ.get("RANK", 0))

    @property
    def world_size(self) -> int:
        if self._size is not None:
            return self._size
        group = _process_group()
        return int(group.get_world_size()) if group else int(os.environ.get("WORLD_SIZE", 1))

    def steps(self, items: int, each: int, drop_last: bool) -> int:
        """How many steps use up `items`, when every rank takes `each` in a step."""
        steps, rest = divmod(items, each * self.world_size)
        return steps + 1 if rest and not drop_last else steps

    def both(self) -> tuple[int, int]:
        if self.rank >= self.world_size:
            raise UsageError(f"rank is {self.rank}, but world_size is {self.world_size}.", "Pass both.")
        return self.rank, self.world_size


def _process_group() -> Any:
    """torch.distributed, if it runs. Whoever started it has imported it."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None
