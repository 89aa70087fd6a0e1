"""Sending a batch from a DataLoader's worker without fresh shared memory for each tensor.

torch makes a shared file for each tensor, faults its pages in and passes its descriptor over a socket, which
takes longer than gathering it did. Here a small tensor goes in the message itself, and a large one is lent
in a slab. What arrives is a plain dict of ordinary tensors.
"""

from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from epistore.store.memory import buffers, slabs


class _Outgoing(dict[str, Any]):
    """A plain dict, until it is sent to another process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def outgoing(batch: dict[str, Any]) -> dict[str, Any]:
    return batch if get_worker_info() is None else _Outgoing(batch)


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _packed(value: Any) -> Any:
    """Whatever is unusual, such as what a collate_fn added, is left to torch."""
    if type(value) in (dict, _Outgoing):
        return {key: _packed(own) for key, own in value.items()}
    if type(value) is not torch.Tensor:
        return value
    try:
        values = value.numpy()
    except (TypeError, RuntimeError):
        return value
    if not values.flags.c_contiguous:
        return value
    if values.nbytes < buffers.SIZES.start:
        return _Call(_from_bytes, values.tobytes(), values.dtype.str, values.shape)
    return _Call(_from_slab, ticket) if (ticket := slabs.lend(values)) else value


def _from_bytes(data: bytes, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(data, dtype).reshape(shape).copy())


def _from_slab(ticket: slabs.Ticket) -> torch.Tensor:
    return torch.from_numpy(slabs.borrow(ticket))


ForkingPickler.register(_Outgoing, lambda batch: (dict, (_packed(batch),)))
