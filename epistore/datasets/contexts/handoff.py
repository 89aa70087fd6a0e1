"""Sending a TensorDict from a DataLoader's worker the way that `epistore.datasets.handoff` sends a dict."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

from tensordict import TensorDict, TensorDictBase
from torch.utils.data import get_worker_info

from epistore.datasets import handoff


class _Outgoing(TensorDict):  # type: ignore[no-untyped-call]
    """An ordinary TensorDict, until it is sent to another process."""


def outgoing(batch: TensorDictBase) -> TensorDictBase:
    """Whatever is unusual, such as a locked or lazy result of a transform, is left to tensordict."""
    if get_worker_info() is None or type(batch) is not TensorDict or batch.is_locked:
        return batch
    return _rebuilt(_Outgoing, dict(batch.items()), *_layout(batch))


def _layout(batch: TensorDictBase) -> tuple[Any, ...]:
    return batch.batch_size, batch.device, batch.names if any(batch.names) else None


def _rebuilt(kind: type[TensorDict], values: Any, batch_size: Any, device: Any, names: Any) -> TensorDict:
    return kind(values, batch_size, device=device, names=names)


def _reduced(batch: _Outgoing) -> tuple[Any, ...]:
    values = {key: outgoing(own) if type(own) is TensorDict else own for key, own in batch.items()}
    return _rebuilt, (TensorDict, handoff.outgoing(values), *_layout(batch))


ForkingPickler.register(_Outgoing, _reduced)
