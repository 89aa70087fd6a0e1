"""How a job tells its caller how far it is."""

import warnings
from typing import Literal

from epistore.schemas.errors import EpistoreWarning
from epistore.schemas.failures import interrupts

Unit = Literal["bytes", "frames", "files", "batches", "recordings", "episodes"]


class Progress:
    """Receives progress and shows none. Subclass it to show some; `advance` may come from any thread."""

    def start(self, label: str, total: int, unit: Unit) -> None:
        """A new stage begins."""

    def warn(self, message: str) -> None:
        """Something that cannot wait for the report."""
        warnings.warn(message, EpistoreWarning, stacklevel=2)

    def advance(self, amount: int) -> None:
        """`amount` more of the stage is done."""
        interrupts.check()
