"""Items from a store of conversations."""

import json
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import torch
from torch.utils.data import Dataset

from epistore.batches.base import StoreArgument, as_store
from epistore.datasets.chat.collate import dpo_collate_fn, rl_collate_fn, sft_collate_fn
from epistore.prep.chat.processors import limited
from epistore.schemas import chat
from epistore.schemas.chat import Item
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Ints
from epistore.schemas.windows import whole_number


class ChatDataset(Dataset[Item]):
    """An item for each conversation, prompt or pair. It needs neither transformers nor the network.

    `max_length` defaults to the conversion's. `tokenizer` has the name and ids of the one that was used,
    and can stand in for it in the collates. `over_long` lists the items that come as stubs.
    `pairs` takes only the preference pairs, or only the others.
    """

    def __init__(
        self,
        store: StoreArgument,
        split: str | None = None,
        max_length: int | None = None,
        tasks: Sequence[str] | None = None,
        *,
        pairs: bool | None = None,
    ) -> None:
        self.store = store = as_store(store)
        if not chat.is_chat(store.fields):
            raise UsageError(
                "the store holds no conversations.", "Convert some with --tokenizer.", file=store.path
            )
        limit = store.manifest.recipe.max_length if max_length is None else max_length
        self.split, self.max_length = split, None if limit is None else whole_number("max_length", limit)
        self.tokenizer = SimpleNamespace(**store.origins[0].metadata["tokenizer"])
        self.pad_token_id: int | None = self.tokenizer.pad_token_id
        episodes, self._task_names = store.split(split), store.episodes.tasks
        if tasks is not None:
            wanted, known = {tasks} if isinstance(tasks, str) else set(tasks), set(self._task_names) - {None}
            for name in wanted - known:
                raise unknown_name("task", name, sorted(map(str, known)))
            episodes = episodes[[self._task_names[n] in wanted for n in episodes.tolist()]]
        sides = store.read_episode_field(chat.SIDE.name, episodes)
        if pairs is not None:
            episodes, sides = (own[(sides != chat.SINGLE) == pairs] for own in (episodes, sides))
        self._firsts = episodes[sides != chat.REJECTED]
        self._is_pair = sides[sides != chat.REJECTED] == chat.CHOSEN
        self._starts, self._sizes = store.episodes.starts, store.episodes.lengths
        self._longest = np.maximum(self._sizes[self._firsts], self._sizes[self._firsts + self._is_pair])
        self.over_long: Ints = np.flatnonzero(self._longest > (self.max_length or chat.NO_LIMIT))

    @cached_property
    def lengths(self) -> Ints:
        """Each item's tokens as it is delivered; for a pair, those of its longer side."""
        lengths: Ints = self._longest.copy()
        for index in self.over_long.tolist():
            (item,) = self._items([index])
            lengths[index] = max(item[f"length{side}"] for side in chat.sides_of(item))
        return lengths

    @cached_property
    def collate_fn(self) -> Callable[[Sequence[Item]], dict[str, Any]]:
        """DPO's for pairs; RL's if most items end with the user's turn; else SFT's."""
        if self._is_pair.any() and not self._is_pair.all():
            remedy = "Take one kind, with ChatDataset(..., pairs=True) or pairs=False."
            raise UsageError(
                "the dataset mixes preference pairs with other items.", remedy, file=self.store.path
            )
        if self._is_pair.any():
            return partial(dpo_collate_fn, tokenizer=self.tokenizer)
        lasts = self.store.column(chat.ROLE.name).take((self._starts + self._sizes - 1)[self._firsts[:1000]])
        is_answered = 2 * np.count_nonzero(lasts == chat.ROLES.index("user")) <= len(lasts)
        return partial(sft_collate_fn, tokenizer=self.tokenizer) if is_answered else rl_collate_fn

    def __len__(self) -> int:
        return len(self._firsts)

    def __getitem__(self, index: int) -> Item:
        return self._items([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        overridden = type(self).__getitem__ is not ChatDataset.__getitem__
        return [self[index] for index in indices] if overridden else self._items(indices)

    def _items(self, indices: Sequence[int]) -> list[Item]:
        """One gather for the tokens of all, which each message then has a view of."""
        numbers = [range(len(self))[operator.index(index)] for index in indices]
        store, firsts, pairs = self.store, self._firsts[numbers], self._is_pair[numbers]
        episodes = np.stack([firsts, firsts + 1], 1)[np.stack([np.ones_like(pairs), pairs], 1)]
        logs = iter(map(msgspec.json.decode, store.read_episode_field(chat.MESSAGES.name, episodes)))
        sizes = self._sizes[episodes]
        rows = np.arange(sizes.sum()) + (self._starts[episodes] + sizes - sizes.cumsum()).repeat(sizes)
        tokens, place, items = store.column(chat.TOKENS.name).take(rows).astype(np.int64), 0, []
        multipliers = store.read_episode_field(chat.MULTIPLIER.name, firsts).tolist()
        about = zip(
            numbers, firsts.tolist(), pairs.tolist(), multipliers, store.attribute_texts(firsts), strict=True
        )
        for number, episode, is_pair, multiplier, text in about:
            item: Item = {}
            for side in chat.SIDES if is_pair else ("",):
                item[f"message_log{side}"], first = (log := next(logs)), place
                for message in log:
                    start, place = place, place + message["token_ids"]
                    message["token_ids"] = torch.from_numpy(tokens[start:place])
                item[f"length{side}"] = place - first
            item |= {"extra_env_info": None, "loss_multiplier": multiplier, "idx": number}
            item["task_name"] = self._task_names[episode]
            if text != "{}":
                item |= {key: value for key, value in json.loads(text).items() if key != "columns"}
            items.append(
                limited(item, self.max_length)
                if self._longest[number] > (self.max_length or chat.NO_LIMIT)
                else item
            )
        return items
