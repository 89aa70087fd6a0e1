"""Items from a store of conversations."""

import json
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from os import PathLike
from types import SimpleNamespace
from typing import Any, Literal, get_args

import msgspec
import numpy as np
import torch
from torch.utils.data import Dataset

from epistore.batches.sources import StoreArgument, as_store, is_place
from epistore.datasets.chat import hf
from epistore.datasets.chat.collate import dpo_collate_fn, rl_collate_fn, sft_collate_fn
from epistore.datasets.chat.overflow import ChatCounts, Overflow, truncated
from epistore.prep.chat.labels import unweighted
from epistore.prep.chat.packing import best_fit
from epistore.prep.chat.processors import limited
from epistore.schemas import chat
from epistore.schemas.chat import Item, Message
from epistore.schemas.errors import EpistoreWarning, UsageError, unknown_name
from epistore.schemas.fields import Array, Ints
from epistore.schemas.parts import spans
from epistore.schemas.windows import whole_number
from epistore.schemas.wording import counted
from epistore.store.reader import Store, is_store

Style = Literal["nemo", "hf"]
_BLOCK_ITEMS = 1024


class ChatDataset(Dataset[Item]):
    """An item for each conversation, prompt or pair of a store. It needs no transformers and no network.

    An item has `message_log`, `length`, `extra_env_info`, `loss_multiplier`, `idx` and `task_name`. A pair
    has the first two twice, ending in `_chosen` and `_rejected`. A message has `role`, `content` and
    `token_ids`. With `style="hf"` an item has `input_ids`, `attention_mask` and `labels` instead.

    Attributes:
        tokenizer: The name and ids of the tokenizer that was used. It can stand in for it in the collates.
        over_long: The items that come as stubs, or truncated.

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
        style: Style | None = None,
        pack: int | None = None,
        overflow: Overflow = "stub",
    ) -> None:
        """Opens a store that was converted with a tokenizer, or converts files of conversations once.

        Args:
            store: A store, open or as a path or URL; or with `tokenizer`, files of conversations.
            split: A split's name, such as "train". None is all episodes.
            max_length: The most tokens of an item: see `overflow`. The default is the conversion's.
            tasks: Takes only the items of these tasks.
            pairs: True takes only the preference pairs, and False only the other items.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            tokenizer: For files that are no store, a model's name on the Hugging Face hub or its folder.
            style: "nemo" for messages, or "hf" for what Hugging Face's `Trainer` takes. The default is
                "nemo", or with `pack` "hf".
            pack: Puts whole conversations together in rows of this many tokens, which have `input_ids`,
                `position_ids` and `labels`.
            overflow: An item over `max_length` or `pack` comes as a short "stub" whose `loss_multiplier`
                is 0, loses its end ("truncate"), or is left out ("drop"). `counts` tells how many.
        """
        self.pack = None if pack is None else whole_number("pack", pack)
        self.style, self.overflow = style or ("hf" if self.pack else "nemo"), overflow
        self._check_form()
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
        self._limit = min(self.max_length or chat.NO_LIMIT, self.pack or chat.NO_LIMIT)
        kept = (self._longest <= self._limit) | (overflow != "drop")
        self._firsts, self._is_pair = self._firsts[kept], self._is_pair[kept]
        self._longest, self._dropped = self._longest[kept], int(np.count_nonzero(~kept))
        self.over_long: Ints = np.flatnonzero(self._longest > self._limit)
        if self.pack:
            self._check_packable()
            self._members, self._edges = best_fit(self._item_lengths, self.pack)
        if self.style == "hf":
            self._check_multipliers()

    def _check_form(self) -> None:
        for name, value, known in (("style", self.style, Style), ("overflow", self.overflow, Overflow)):
            if value not in get_args(known):
                raise unknown_name(name, str(value), list(get_args(known)))
        if self.pack and self.style != "hf":
            raise UsageError("packed rows have no messages.", "Use style='hf', or leave pack out.")

    def _check_packable(self) -> None:
        if self._is_pair.any():
            remedy = "Leave pack out, or take the other items with pairs=False."
            raise UsageError("preference pairs cannot be packed.", remedy, file=self.store.path)
        if len(self.over_long) and self.overflow == "stub" and self._limit != self.max_length:
            what = f"{counted(len(self.over_long), 'conversation')} over pack={self.pack} will not be trained"
            remedy = "Raise pack, or pass overflow='truncate' or 'drop'."
            warnings.warn(f"{what} on. {remedy}", EpistoreWarning, stacklevel=3)

    def _check_multipliers(self) -> None:
        multipliers = self.store.read_episode_field(chat.MULTIPLIER.name, self._firsts)
        if count := int(np.count_nonzero(~np.isin(multipliers, (0, 1)))):
            warnings.warn(unweighted(count), EpistoreWarning, stacklevel=3)

    @cached_property
    def _item_lengths(self) -> Ints:
        lengths: Ints = np.minimum(self._longest, self._limit)
        stubs = self.over_long.tolist() if self.overflow == "stub" else []
        for start in range(0, len(stubs), _BLOCK_ITEMS):
            for item in self._items(stubs[start : start + _BLOCK_ITEMS]):
                lengths[item["idx"]] = max(item[f"length{side}"] for side in chat.sides_of(item))
        return np.minimum(lengths, self._limit) if self.style == "hf" else lengths

    @cached_property
    def lengths(self) -> Ints:
        """Each item's tokens as it is delivered: a pair's longer side, or a packed row less its padding."""
        if not self.pack:
            return self._item_lengths
        return np.diff(np.append(0, self._item_lengths[self._members].cumsum())[self._edges])

    @property
    def counts(self) -> ChatCounts:
        """How many `items`, `stubs`, `truncated`, `dropped` and `rows` there are, and packing's `waste`."""
        return ChatCounts(
            items=len(self._firsts),
            stubs=len(self.over_long) if self.overflow == "stub" else 0,
            truncated=len(self.over_long) if self.overflow == "truncate" else 0,
            dropped=self._dropped,
            rows=len(self),
            waste=1 - float(self.lengths.mean()) / self.pack if self.pack and len(self) else 0.0,
        )

    @cached_property
    def collate_fn(self) -> Callable[[Sequence[Item]], dict[str, Any]]:
        """The collate that fits the items: DPO's for pairs, RL's if most are prompts, and otherwise SFT's.

        With `style="hf"` it pads on the right, or if most are prompts on the left, for `generate`.
        """
        if self.pack:
            return hf.packed_batch
        if self._is_pair.any() and not self._is_pair.all():
            remedy = "Take one kind, with ChatDataset(..., pairs=True) or pairs=False."
            cause = "the dataset mixes preference pairs with other items."
            raise UsageError(cause, remedy, file=self.store.path)
        lasts = self.store.column(chat.ROLE.name).take((self._starts + self._sizes - 1)[self._firsts[:1000]])
        is_answered = 2 * np.count_nonzero(lasts == chat.ROLES.index("user")) <= len(lasts)
        if self.style == "hf":
            padded = hf.padded_batch if is_answered or self._is_pair.any() else hf.prompt_batch
            return partial(padded, pad_id=self._pad_id)
        if self._is_pair.any():
            return partial(dpo_collate_fn, tokenizer=self.tokenizer)
        return partial(sft_collate_fn, tokenizer=self.tokenizer) if is_answered else rl_collate_fn

    @property
    def _pad_id(self) -> int:
        """Any id will do where the tokenizer has none, since padding has no labels and is not attended to."""
        return self.pad_token_id or 0

    def __len__(self) -> int:
        return len(self._edges) - 1 if self.pack else len(self._firsts)

    def __getitem__(self, index: int) -> Item:
        return self._rows([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        overridden = type(self).__getitem__ is not ChatDataset.__getitem__
        return [self[index] for index in indices] if overridden else self._rows(indices)

    def _rows(self, indices: Sequence[int]) -> list[Item]:
        numbers = [range(len(self))[operator.index(index)] for index in indices]
        if self.pack:
            rows = (self._members[self._edges[n] : self._edges[n + 1]].tolist() for n in numbers)
            return [hf.packed_row(self._items(row), self.pack, self._pad_id) for row in rows]
        if self.style == "hf" and numbers:
            return hf.hf_items(self._items(numbers), self._limit)
        return self._items(numbers, torch.from_numpy)

    def _items(self, numbers: list[int], wrap: Callable[[Array], Any] = np.asarray) -> list[Item]:
        """Items of messages, whose `token_ids` are what `wrap` makes of arrays."""
        firsts, pairs = self._firsts[numbers], self._is_pair[numbers]
        # Each item's episode, followed for a pair by that of its rejected side.
        episodes = np.stack([firsts, firsts + 1], 1)[np.stack([np.ones_like(pairs), pairs], 1)]
        logs = self._logs(episodes, wrap)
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
            if self._longest[number] > self._limit:
                item = (truncated if self.overflow == "truncate" else limited)(item, self._limit)
            items.append(item)
        return items

    def _logs(self, episodes: Ints, wrap: Callable[[Array], Any]) -> Iterator[tuple[list[Message], int]]:
        """Each episode's messages and length. All tokens are gathered at once, and messages get views."""
        starts = self._starts[episodes]
        rows = spans(starts, starts + self._sizes[episodes])
        tokens = self.store.column(chat.TOKENS.name).take(rows).astype(np.int64)
        stop = 0
        for text in self.store.read_episode_field(chat.MESSAGES.name, episodes):
            log, first = msgspec.json.decode(text), stop
            for message in log:
                start, stop = stop, stop + message["token_ids"]  # which is stored as their count
                message["token_ids"] = wrap(tokens[start:stop])
            yield log, stop - first


def _is_store(source: Any) -> bool:
    return isinstance(source, Store) or (is_place(source) and is_store(source))
