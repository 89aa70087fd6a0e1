"""How a job tells its caller how far it is."""

from typing import Literal

Unit = Literal["bytes", "files", "batches"]


class Progress:
    """Receives progress and shows none. Subclass it to show some; `advance` may come from any thread."""

    def start(self, label: str, total: int, unit: Unit) -> None:
        """A new stage begins."""

    def advance(self, amount: int) -> None:
        """`amount` more of the stage is done."""
