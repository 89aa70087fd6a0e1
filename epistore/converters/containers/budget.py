"""How much a file may grow as it is unpacked and rebuilt."""

import math

from epistore.schemas.errors import DataError
from epistore.schemas.limits import FREE_PARSED_BYTES, MAX_PARSED_EXPANSION
from epistore.schemas.wording import byte_size


class PastLimit(DataError):
    """No row or episode is to blame, so even `--skip-bad` gives up the whole file."""


class Budget:
    """The bytes that may be made from `size` bytes; without a size, any number."""

    def __init__(self, size: int | None = None) -> None:
        self._size = size or 0
        self.left = math.inf if size is None else max(FREE_PARSED_BYTES, MAX_PARSED_EXPANSION * size)

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise PastLimit(
                f"its {byte_size(self._size)} expand past the limit of {MAX_PARSED_EXPANSION} to 1.",
                "If it is sound, unpack it first, or save its values as plain arrays.",
            )
