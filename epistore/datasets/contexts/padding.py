"""Applying a user's transform to contexts, and restoring their padding after it."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDictBase

from epistore.batches.contexts.layout import Key, is_id_key
from epistore.schemas.errors import UsageError


def transformed(
    batch: TensorDictBase, transform: Callable[[Any], Any], ids: set[Key], history_length: int
) -> TensorDictBase:
    """`ids` are the keys that are padded with -1."""
    if "valid" not in batch.keys() or "loss_mask" not in batch.keys():  # noqa: SIM118
        cause = "a transform needs 'valid' and 'loss_mask', by which padding is restored after it."
        raise UsageError(cause, "Have sample_context give both.")
    valid, loss_mask, shape = batch["valid"].clone(), batch["loss_mask"].clone(), batch.batch_size
    result = transform(batch)
    if not isinstance(result, TensorDictBase) or result.batch_size != shape:
        found = tuple(result.batch_size) if isinstance(result, TensorDictBase) else type(result).__name__
        cause = f"the transform must return a TensorDict of batch shape {tuple(shape)}, but gave {found}."
        raise UsageError(cause, "Return the batch, and change its shape after loading.")
    result = result.clone(recurse=False)
    for key, values in list(result.items(include_nested=True, leaves_only=True)):
        if not isinstance(values, torch.Tensor) or values.ndim < valid.ndim:
            continue
        slots = values.shape[valid.ndim - 1]
        if slots in (valid.shape[-1], history_length):
            mask = valid[..., :slots].reshape(*valid.shape[:-1], slots, *[1] * (values.ndim - valid.ndim))
            path = key if isinstance(key, tuple) else (key,)
            fill = values.new_full((), -1 if path in ids else 0)
            result[key] = torch.where(mask.to(values.device), values, fill)
    kept = result.get("loss_mask", loss_mask)  # a transform may narrow it
    result["valid"] = valid.to(kept.device)
    result["loss_mask"] = loss_mask.to(kept.device) & kept.bool()
    return result


def id_keys(batch: TensorDictBase) -> set[Key]:
    """The ids in a batch whose fields are not known, by their names and dtypes."""
    signed = (torch.int8, torch.int16, torch.int32, torch.int64)
    leaves = batch.items(include_nested=True, leaves_only=True)
    whole = [key for key, values in leaves if getattr(values, "dtype", None) in signed]
    return set(filter(is_id_key, (key if isinstance(key, tuple) else (key,) for key in whole)))
