"""The dict that the collates return."""

from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

import torch

from epistore.datasets.handoff import outgoing
from epistore.schemas.errors import UsageError


class ChatBatch(dict[str, Any]):
    """A dict whose tensors can be moved together."""

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """Moves the tensors in place, as NeMo-RL's batches do. Lists, such as `message_log`, stay.

        Args:
            device: Where the tensors go, such as "cuda".
            non_blocking: As in `torch.Tensor.to`.

        Returns:
            This batch.
        """
        try:
            target = torch.device(device)
        except (TypeError, RuntimeError):
            raise UsageError(f"{device!r} is no device here.", "Pass one such as 'cpu' or 'cuda'.") from None
        for key, value in self.items():
            if isinstance(value, torch.Tensor):
                self[key] = value.to(target, non_blocking=non_blocking)
        return self


ForkingPickler.register(ChatBatch, lambda batch: (ChatBatch, (outgoing(dict(batch)),)))
