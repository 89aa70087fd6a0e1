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
        self.given_size = None if world_size is None else whole_number("world_size", world_size)
        self._inherited: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is in no process group, and keeps its parent's. A spawned rank joins its own."""
        return self.__dict__ | {"_inherited": _place_in_group() or self._inherited}

    @property
    def rank(self) -> int:
        return self._found()[0] if self._rank is None else self._rank

    @property
    def world_size(self) -> int:
        return self._found()[1] if self.given_size is None else self.given_size

    def _found(self) -> tuple[int, int]:
        if place := _place_in_group() or self._inherited:
            return place
        return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def steps(self, items: int, each: int, drop_last: bool) -> int:
        """How many steps use up `items`, when every rank takes `each` in a step."""
        steps, rest = divmod(items, each * self.world_size)
        return steps + 1 if rest and not drop_last else steps

    def both(self) -> tuple[int, int]:
        if self.rank >= self.world_size:
            raise UsageError(f"rank is {self.rank}, but world_size is {self.world_size}.", "Pass both.")
        return self.rank, self.world_size


def _place_in_group() -> tuple[int, int] | None:
    """The rank and world size of torch.distributed, if it runs. Whoever started it has imported it."""
    module = sys.modules.get("torch.distributed")
    if module and module.is_available() and module.is_initialized():
        return int(module.get_rank()), int(module.get_world_size())
    return None
