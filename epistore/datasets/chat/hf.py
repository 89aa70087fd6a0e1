"""Items and batches in the form that Hugging Face's models and `Trainer` take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from epistore.datasets.chat.batch import ChatBatch
from epistore.prep.chat.labels import IGNORED, labels_of, through_last_answer
from epistore.schemas.chat import Item, covered_tokens, sides_of, trained, trained_tokens
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array
from epistore.store.memory import buffers

_PREFIXES = {"": "", "_chosen": "chosen_", "_rejected": "rejected_"}
_KEYS = {
    side: [prefix + key for key in ("input_ids", "attention_mask", "labels")]
    for side, prefix in _PREFIXES.items()
}


def hf_items(items: Sequence[Item], limit: int) -> list[Item]:
    """Items of messages, whose tokens are NumPy arrays, as flat tensors."""
    ids, labels, lengths = _flattened(items, limit)
    arrays = (ids, np.ones(len(ids), np.int64), labels)
    sequences = zip(*(torch.from_numpy(values).split_with_sizes(lengths) for values in arrays), strict=True)
    flats = []
    for item in items:
        flat: Item = {}
        for side in sides_of(item):
            flat.update(zip(_KEYS[side], sequence := next(sequences), strict=True))
            if "label" in item:
                mask = _completion_mask(item, side, len(sequence[0]))
                flat[f"{_PREFIXES[side]}completion_mask"] = torch.from_numpy(mask)
        if "label" in item:
            flat["label"] = item["label"]
        flats.append(flat)
    return flats


def packed_row(items: Sequence[Item], size: int, pad_id: int) -> Item:
    """Items end to end. The padding after them counts its positions as one more sequence.

    It has no `attention_mask`, since transformers reads the boundaries from `position_ids` only without one.
    """
    ids, labels, lengths = _flattened(items, size)
    padding = size - len(ids)
    positions = np.concatenate([np.arange(length) for length in (*lengths, padding)])
    ids = np.append(ids, np.full(padding, pad_id))
    labels = np.append(labels, np.full(padding, IGNORED))
    labels[positions == 0] = IGNORED  # they would be predicted from the item before
    arrays = {"input_ids": ids, "position_ids": positions, "labels": labels}
    return {key: torch.from_numpy(values) for key, values in arrays.items()}


def _flattened(items: Sequence[Item], limit: int) -> tuple[Array, Array, list[int]]:
    """The ids and the labels of all the items' sides, end to end, and each side's length."""
    messages, flags, lengths = [], [], []
    for item in items:
        is_learned = item["loss_multiplier"] != 0 and item.get("label", True)
        for side in sides_of(item):
            log = item[f"message_log{side}"]
            messages += log
            flags += trained(log, only_final=bool(side)) if is_learned else [False] * len(log)
            lengths.append(item[f"length{side}"])
    ids = np.concatenate([message["token_ids"] for message in messages])
    labels = labels_of(ids, covered_tokens(messages, flags))
    if max(lengths) <= limit:  # only a stub of very many messages can be longer
        return ids, labels, lengths
    kept = np.concatenate([np.arange(length) < limit for length in lengths])
    return ids[kept], labels[kept], [min(length, limit) for length in lengths]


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
        padded = buffers.empty((len(rows), max(map(len, rows))), np.dtype(np.int64))
        padded.fill(fill)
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
