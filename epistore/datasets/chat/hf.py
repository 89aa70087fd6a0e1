"""Items and batches in the form that Hugging Face's models and `Trainer` take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from epistore.datasets.chat.batch import ChatBatch
from epistore.prep.chat.labels import IGNORED, labels_of, through_last_answer
from epistore.schemas.chat import Item, sides_of, trained_tokens
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array

_PREFIXES = {"": "", "_chosen": "chosen_", "_rejected": "rejected_"}


def hf_item(item: Item, limit: int) -> Item:
    """An item of messages, whose tokens are NumPy arrays, as flat tensors."""
    flat: Item = {}
    for side in sides_of(item):
        ids, labels = _flattened(item, side, limit)
        arrays = {"input_ids": ids, "attention_mask": np.ones(len(ids), np.int64), "labels": labels}
        if "label" in item:
            arrays["completion_mask"] = _completion_mask(item, side, len(ids))
        flat |= {_PREFIXES[side] + key: torch.from_numpy(values) for key, values in arrays.items()}
    return flat | ({"label": item["label"]} if "label" in item else {})


def packed_row(items: Sequence[Item], size: int, pad_id: int) -> Item:
    """Items end to end. The padding after them counts its positions as one more sequence.

    It has no `attention_mask`, since transformers reads the boundaries from `position_ids` only without one.
    """
    ids, labels = np.full(size, pad_id, np.int64), np.full(size, IGNORED, np.int64)
    positions, stop = np.arange(size), 0
    for item in items:
        own_ids, own_labels = _flattened(item, "", size)
        start, stop = stop, stop + len(own_ids)
        ids[start:stop] = own_ids
        labels[start + 1 : stop] = own_labels[1:]  # the first would be predicted from the item before
        positions[start:stop] -= start
    positions[stop:] -= stop
    arrays = {"input_ids": ids, "position_ids": positions, "labels": labels}
    return {key: torch.from_numpy(values) for key, values in arrays.items()}


def _flattened(item: Item, side: str, limit: int) -> tuple[Array, Array]:
    """The ids and the labels. Only a stub of very many messages can be longer than the limit."""
    log = item[f"message_log{side}"]
    ids = np.concatenate([message["token_ids"] for message in log])[:limit]
    mask = trained_tokens(log, only_final=bool(side))[:limit] & (item["loss_multiplier"] != 0)
    return ids, labels_of(ids, mask & bool(item.get("label", True)))


def _completion_mask(item: Item, side: str, length: int) -> Array:
    """Marks the answer that the item's `label` judges, be it good or bad."""
    mask = np.zeros(length, np.int64)
    if item["loss_multiplier"] != 0:
        judged = trained_tokens(through_last_answer(item[f"message_log{side}"]), only_final=True)[:length]
        mask[: len(judged)] = judged
    return mask


def padded_batch(batch: Sequence[Item], pad_id: int, left: bool = False) -> ChatBatch:
    """Pads each key to its longest row. Where only some items have a `label`, it is left out."""
    _check(batch)
    tensors = {}
    for key in [key for key in batch[0] if all(key in item for item in batch)]:
        if key == "label":
            tensors[key] = torch.tensor([item[key] for item in batch])
            continue
        rows = [item[key] for item in batch]
        fill = pad_id if key.endswith("input_ids") else IGNORED if key.endswith("labels") else 0
        rows = [row.numpy() if isinstance(row, torch.Tensor) else row for row in rows]
        padded = np.full((len(rows), max(map(len, rows))), fill, np.int64)
        for target, row in zip(padded, rows, strict=True):
            start = len(target) - len(row) if left else 0
            target[start : start + len(row)] = row
        tensors[key] = torch.from_numpy(padded)
    return ChatBatch(tensors)


def prompt_batch(batch: Sequence[Item], pad_id: int) -> ChatBatch:
    """What `generate` takes: padded on the left, with no labels."""
    padded = padded_batch(batch, pad_id, left=True)
    padded.pop("labels", None)
    return padded


def packed_batch(batch: Sequence[Item]) -> ChatBatch:
    """Stacks packed rows, with what each kind of attention needs to keep their sequences apart."""
    _check(batch)
    if not all("position_ids" in item for item in batch):
        cause = "packed rows have lost their position_ids, which the model's forward does not name."
        raise UsageError(cause, "Leave pack out: this model would attend across conversations.")
    stacked: dict[str, Any] = {key: torch.stack([item[key] for item in batch]) for key in batch[0]}
    positions = stacked["position_ids"].numpy().ravel()
    edges = np.append(np.flatnonzero(positions == 0), len(positions)).astype(np.int32)
    # FlashAttention reads the boundaries from position_ids only in a batch of one row.
    stacked["cu_seq_lens_q"] = stacked["cu_seq_lens_k"] = torch.from_numpy(edges)
    stacked["max_length_q"] = stacked["max_length_k"] = int(np.diff(edges).max())
    stacked["use_cache"] = False  # the other kinds ignore them beside a cache, which is on by default
    return ChatBatch(stacked)


def _check(batch: Sequence[Item]) -> None:
    if not len(batch):
        raise UsageError("the batch is empty.")
    for item in batch:
        if not isinstance(item, Mapping) or not item.keys() & {"input_ids", "chosen_input_ids"}:
            remedy = (
                "Pass items of ChatDataset(..., style='hf'). Trainer takes the keys out of preference pairs: "
                "give those to TRL with `epistore export --to hf`, or set remove_unused_columns=False."
            )
            raise UsageError("an item has no input_ids.", remedy)
