"""Items from a store of conversations."""

import json
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from os import PathLike
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import torch
from torch.utils.data import Dataset

from epistore.batches.sources import StoreArgument, as_store, is_place
from epistore.datasets.chat.collate import dpo_collate_fn, rl_collate_fn, sft_collate_fn
from epistore.prep.chat.processors import limited
from epistore.schemas import chat
from epistore.schemas.chat import Item, Message
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Ints
from epistore.schemas.windows import whole_number
from epistore.store.reader import Store, is_store


class ChatDataset(Dataset[Item]):
    """An item for each conversation, prompt or pair of a store. It needs no transformers and no network.

    An item has `message_log`, `length`, `extra_env_info`, `loss_multiplier`, `idx` and `task_name`. A pair
    has the first two twice, ending in `_chosen` and `_rejected`. A message has `role`, `content` and
    `token_ids`.

    Attributes:
        tokenizer: The name and ids of the tokenizer that was used. It can stand in for it in the collates.
        over_long: The items that come as stubs.

    Example:
        >>> chats = ChatDataset("chats.zarr", split="train")
        >>> loader = DataLoader(chats, batch_size=8, collate_fn=chats.collate_fn)
    """

    def __init__(
        self,
        store: StoreArgument,
        split: str | None = None,
        max_length: int | None = None,
        tasks: Sequence[str] | None = None,
        *,
        pairs: bool | None = None,
        verify: bool = False,
        tokenizer: str | PathLike[str] | None = None,
    ) -> None:
        """Opens a store that was converted with a tokenizer, or converts files of conversations once.

        Args:
            store: A store, open or as a path or URL; or with `tokenizer`, files of conversations.
            split: A split's name, such as "train". None is all episodes.
            max_length: An item with more tokens comes as a short stub whose `loss_multiplier` is 0.
                The default is the conversion's.
            tasks: Takes only the items of these tasks.
            pairs: True takes only the preference pairs, and False only the other items.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            tokenizer: For files that are no store, a model's name on the Hugging Face hub or its folder.
        """
        if tokenizer is not None and _is_store(store):
            cause = "a store holds the tokens of the tokenizer that it was converted with."
            raise UsageError(cause, "Leave tokenizer out, or pass the files of conversations.")
        self.store = store = as_store(store, verify, None if tokenizer is None else {"tokenizer": tokenizer})
        if not chat.is_chat(store.fields):
            remedy = "Convert some with --tokenizer."
            raise UsageError("the store holds no conversations.", remedy, file=store.path)
        limit = store.manifest.recipe.max_length if max_length is None else max_length
        self.split = split
        self.max_length = None if limit is None else whole_number("max_length", limit)
        self.tokenizer = SimpleNamespace(**store.origins[0].metadata["tokenizer"])
        self.pad_token_id: int | None = self.tokenizer.pad_token_id
        episodes, self._task_names = store.split(split), store.episodes.tasks
        if tasks is not None:
            wanted = {tasks} if isinstance(tasks, str) else set(tasks)
            known = {name for name in self._task_names if name is not None}
            if unknown := wanted - known:
                raise unknown_name("task", unknown.pop(), sorted(known))
            episodes = episodes[[self._task_names[n] in wanted for n in episodes.tolist()]]
        sides = store.read_episode_field(chat.SIDE.name, episodes)
        if pairs is not None:
            chosen = (sides != chat.SINGLE) == pairs
            episodes, sides = episodes[chosen], sides[chosen]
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
        """The collate that fits the items: DPO's for pairs, RL's if most are prompts, and otherwise SFT's."""
        if self._is_pair.any() and not self._is_pair.all():
            remedy = "Take one kind, with ChatDataset(..., pairs=True) or pairs=False."
            cause = "the dataset mixes preference pairs with other items."
            raise UsageError(cause, remedy, file=self.store.path)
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
        numbers = [range(len(self))[operator.index(index)] for index in indices]
        firsts, pairs = self._firsts[numbers], self._is_pair[numbers]
        # Each item's episode, followed for a pair by that of its rejected side.
        episodes = np.stack([firsts, firsts + 1], 1)[np.stack([np.ones_like(pairs), pairs], 1)]
        logs = self._logs(episodes)
        multipliers = self.store.read_episode_field(chat.MULTIPLIER.name, firsts).tolist()
        attributes = self.store.attribute_texts(firsts)
        about = zip(numbers, firsts.tolist(), pairs.tolist(), multipliers, attributes, strict=True)
        items = []
        for number, episode, is_pair, multiplier, text in about:
            item: Item = {}
            for side in chat.SIDES if is_pair else ("",):
                item[f"message_log{side}"], item[f"length{side}"] = next(logs)
            item |= {"extra_env_info": None, "loss_multiplier": multiplier, "idx": number}
            item["task_name"] = self._task_names[episode]
            if text != "{}":
                item |= {key: value for key, value in json.loads(text).items() if key != "columns"}
            if self.max_length and self._longest[number] > self.max_length:
                item = limited(item, self.max_length)
            items.append(item)
        return items

    def _logs(self, episodes: Ints) -> Iterator[tuple[list[Message], int]]:
        """Each episode's messages and length. All tokens are gathered at once, and messages get views."""
        sizes = self._sizes[episodes]
        rows = np.arange(sizes.sum()) + (self._starts[episodes] + sizes - sizes.cumsum()).repeat(sizes)
        tokens = self.store.column(chat.TOKENS.name).take(rows).astype(np.int64)
        stop = 0
        for text in self.store.read_episode_field(chat.MESSAGES.name, episodes):
            log, first = msgspec.json.decode(text), stop
            for message in log:
                start, stop = stop, stop + message["token_ids"]  # which is stored as their count
                message["token_ids"] = torch.from_numpy(tokens[start:stop])
            yield log, stop - first


def _is_store(source: Any) -> bool:
    return isinstance(source, Store) or (is_place(source) and is_store(source))
