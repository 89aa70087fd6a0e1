"""Loss masks, and the four ways to batch items."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from epistore.datasets.chat.batch import ChatBatch
from epistore.schemas.chat import SIDES, Item, Message, sides_of, trained_tokens
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number


def loss_mask(message_log: list[Message], only_final: bool = False) -> torch.Tensor:
    """Which of a conversation's tokens are trained on. The mask is not shifted.

    Args:
        message_log: An item's messages, each with `role` and `token_ids`.
        only_final: Covers the final message, in place of the assistant's messages whose `weight` is not 0.

    Returns:
        int64 [tokens], which is 1 on the covered messages, or on their `loss_spans` if they have any.
    """
    return torch.from_numpy(trained_tokens(message_log, only_final).astype(np.int64))


def eval_collate_fn(batch: Sequence[Item]) -> ChatBatch:
    """Batches items for evaluation, without padding.

    Args:
        batch: Items that are not preference pairs.

    Returns:
        The lists `message_log`, `extra_env_info` and `idx`.
    """
    _check(batch, ("",))
    keys = ("message_log", "extra_env_info", "idx")
    return ChatBatch({key: [item.get(key) for item in batch] for key in keys})


def rl_collate_fn(batch: Sequence[Item]) -> ChatBatch:
    """Batches prompts for rollouts, without padding.

    Args:
        batch: Items that are not preference pairs.

    Returns:
        The lists `message_log`, `extra_env_info`, `idx`, `task_name` and `stop_strings`, and the tensors [B]
        `length`, `loss_multiplier` and `batch_max_length`.
    """
    lists = eval_collate_fn(batch)
    lists |= {key: [item.get(key) for item in batch] for key in ("task_name", "stop_strings")}
    lengths = torch.tensor([item["length"] for item in batch])
    longest = torch.full_like(lengths, int(lengths.max()))
    tensors = {"length": lengths, "loss_multiplier": _multipliers(batch, 1), "batch_max_length": longest}
    return ChatBatch(lists | tensors)


def sft_collate_fn(
    batch: Sequence[Item],
    tokenizer: Any,
    make_sequence_length_divisible_by: int = 1,
    only_final: bool = False,
) -> ChatBatch:
    """Batches conversations for supervised fine-tuning, padded on the right.

    Args:
        batch: Items that are not preference pairs.
        tokenizer: Anything with a `pad_token_id`, such as a ChatDataset, or that id.
        make_sequence_length_divisible_by: The padded length L is rounded up to a multiple of this.
        only_final: Trains on each final message, in place of the assistant's messages.

    Returns:
        `input_ids` and the unshifted `token_mask`, int64 [B, L]; `input_lengths` int32 [B]; and the loss
        multipliers as `sample_mask` float32 [B].

    Example:
        >>> chats = ChatDataset("chats.zarr")
        >>> collate = partial(sft_collate_fn, tokenizer=chats.tokenizer, only_final=True)
        >>> batch = next(iter(DataLoader(chats, batch_size=8, collate_fn=collate)))
    """
    return _padded(batch, ("",), tokenizer, make_sequence_length_divisible_by, only_final)


def dpo_collate_fn(
    batch: Sequence[Item], tokenizer: Any, make_sequence_length_divisible_by: int = 1
) -> ChatBatch:
    """Batches preference pairs, padded on the right.

    Args:
        batch: Items that are preference pairs.
        tokenizer: Anything with a `pad_token_id`, such as a ChatDataset, or that id.
        make_sequence_length_divisible_by: The padded length L is rounded up to a multiple of this.

    Returns:
        The keys of `sft_collate_fn`, with two rows for each pair: first the chosen side, then the rejected.
        `token_mask` covers each row's final message.
    """
    return _padded(batch, SIDES, tokenizer, make_sequence_length_divisible_by, True)


def _padded(
    batch: Sequence[Item], sides: tuple[str, ...], tokenizer: Any, multiple: int, only_final: bool
) -> ChatBatch:
    _check(batch, sides)
    logs = [item[f"message_log{side}"] for item in batch for side in sides]
    parts = [[_array(message["token_ids"]) for message in log] for log in logs]
    lengths = [sum(map(len, own)) for own in parts]
    multiple = whole_number("make_sequence_length_divisible_by", multiple)
    width = math.ceil(max(lengths) / multiple) * multiple
    ids = np.full((len(logs), width), _pad_id(tokenizer), np.int64)
    mask = np.zeros(ids.shape, np.int64)
    for row, (log, own) in enumerate(zip(logs, parts, strict=True)):
        ids[row, : lengths[row]] = np.concatenate(own)
        mask[row, : lengths[row]] = trained_tokens(log, only_final)
    arrays = {"input_ids": ids, "input_lengths": np.array(lengths, np.int32), "token_mask": mask}
    tensors = {key: torch.from_numpy(values) for key, values in arrays.items()}
    return ChatBatch(tensors | {"sample_mask": _multipliers(batch, len(sides))})


def _array(tokens: Any) -> Any:
    return tokens.numpy() if isinstance(tokens, torch.Tensor) else tokens


def _multipliers(batch: Sequence[Item], times: int) -> torch.Tensor:
    return torch.from_numpy(np.array([item["loss_multiplier"] for item in batch], np.float32).repeat(times))


def _pad_id(tokenizer: Any) -> int:
    pad = getattr(tokenizer, "pad_token_id", tokenizer)
    pad = getattr(tokenizer, "eos_token_id", None) if pad is None else pad
    return whole_number("the tokenizer's pad_token_id", pad, None)


def _check(batch: Sequence[Item], sides: tuple[str, ...]) -> None:
    if not hasattr(batch, "__len__") or not all(isinstance(item, Mapping) for item in batch):
        raise UsageError("the batch is no list of items.", "Pass items of a ChatDataset or a TaskDataset.")
    if not len(batch):
        raise UsageError("the batch is empty.")
    for item in batch:
        if sides_of(item) != sides:
            remedy = "or choose with ChatDataset's pairs= or tasks=."
            if sides == SIDES:
                cause = f"item {item.get('idx')} is no preference pair."
                raise UsageError(cause, f"Use sft_collate_fn or rl_collate_fn, {remedy}")
            raise UsageError(f"item {item.get('idx')} is a preference pair.", f"Use dpo_collate_fn, {remedy}")
