"""Frames, and the chunk of gamepad actions that follows them."""

from typing import Any, Unpack

import numpy as np

from epistore.batches.base import Item, StoreArgument, StoreBatches
from epistore.batches.keys.options import Transform
from epistore.batches.tokenizer import BatchTokenizer, TokenizerOptions
from epistore.prep.actions.gamepad import Packing, places
from epistore.prep.observations import default_image_keys, find_fields
from epistore.prep.sampling.windows import WindowIndex, slot_rows
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.games import UNCONDITIONAL
from epistore.schemas.windows import WindowSpec, whole_number

_ONE = np.ones((), np.float32)  # NumPy would convert a plain 1 in every call


class GamepadChunks(StoreBatches):
    """One encoded item for each step t that a complete chunk of actions follows, as NumPy arrays."""

    _tokenizer_class = BatchTokenizer
    _obs_vectors = ()
    _action_vectors = ("actions",)

    def __init__(
        self,
        store: StoreArgument,
        tokenizer: Any = None,
        *,
        split: str | None = None,
        num_frames: int = 1,
        frame_spacing: int = 1,
        action_shift: int = 1,
        image_key: str | None = None,
        verify: bool = False,
        task: bool = False,
        task_tokenizer: Any = None,
        max_task_tokens: int = 48,
        ids: bool = False,
        pad_dims: int | None = None,
        discrete: bool = False,
        transform: Transform | None = None,
        **options: Unpack[TokenizerOptions],
    ) -> None:
        """Opens a store of gamepad logs. Episodes that give no item raise a warning.

        Args:
            store: A store's path or URL, or an open store.
            tokenizer: A `GamepadTokenizer`, whose layout and game ids then apply. By default one is made
                from `options` and the store's buttons, layout and games. Any other tokenizer, or a name, is
                taken as `task_tokenizer`.
            split: A split's name, such as "train". None is all episodes.
            num_frames: Frames in an item, the newest at its step t. Those before the episode are dropped.
            frame_spacing: Steps from one frame to the next.
            action_shift: Action k of the chunk is that of step t + `action_shift` + k.
            image_key: The camera, where the store has several.
            verify: Checks each file's checksum when it is first used, as in `epistore.open`.
            task: Adds `task` and `task_index`, as `epistore.batches.StepOptions` describes.
            task_tokenizer: A Hugging Face tokenizer, its name or folder, for `task_tokens` and `task_mask`.
            max_task_tokens: The length of those two.
            ids: Adds `episode` and `step`.
            pad_dims: The width of `actions`, as `max_action_dim` is. It also adds `action_dim_mask`.
            discrete: Must be false, since sticks are continuous.
            transform: A function from a whole batch to a batch.
            **options: Keywords of `GamepadTokenizer`, such as `action_horizon`.
        """
        super().__init__(store, split, verify)
        fields, packing = self.store.fields, Packing.of(self.store.fields)
        if packing is None:
            cause = "the store's action is no gamepad's."
            raise UsageError(cause, "Use WindowDataset.", file=self.store.path)
        if discrete:
            raise UsageError("a gamepad's sticks are not whole numbers.", "Leave out discrete=True.")
        if tokenizer is not None and not isinstance(tokenizer, BatchTokenizer):
            if task_tokenizer is not None:
                cause = f"beside task_tokenizer, tokenizer is of type {type(tokenizer).__name__}."
                raise UsageError(cause, "Pass a GamepadTokenizer, or leave it out.")
            tokenizer, task_tokenizer = None, tokenizer
        if tokenizer is not None and options:
            cause = f"{next(iter(options))} belongs to the tokenizer."
            raise UsageError(cause, "Give it to GamepadTokenizer.")
        self.buttons, count = packing.buttons, len(packing.buttons)
        own = TokenizerOptions(num_buttons=count, max_action_dim=max(25, count + 4), layout=packing.layout)
        own["game_mapping"] = self.store.game_mapping or None
        self.obs_dim, self.act_dim = 0, count + 4
        if pad_dims is not None:
            own["max_action_dim"] = whole_number("pad_dims", pad_dims, self.act_dim)
        self.tokenizer: BatchTokenizer = tokenizer or self._tokenizer_class(**(own | options))
        if pad_dims is not None and pad_dims != self.tokenizer.max_action_dim:
            cause = f"pad_dims is {pad_dims}, but max_action_dim is {self.tokenizer.max_action_dim}."
            raise UsageError(cause, "Make them the same.")
        if self.tokenizer.num_buttons != count:
            cause = f"the tokenizer has {self.tokenizer.num_buttons} buttons, but the store has {count}."
            raise UsageError(cause, f"Pass num_buttons={count}, or convert with --buttons.")
        self._packing, self._places = packing, packing.places
        self._order = np.empty(count + 4, np.int64)  # the store's column for each of the tokenizer's
        for theirs, ours in zip(places(count, self.tokenizer.layout), packing.places, strict=True):
            self._order[theirs] = np.arange(count + 4)[ours]

        keys = default_image_keys(fields) if image_key is None else [image_key]
        if len(keys) > 1:
            cause = f"the store has several cameras: {', '.join(keys)}."
            raise UsageError(cause, "Choose one with image_key.")
        self._cameras = find_fields(fields, keys, "image", "image_key")
        self.num_frames = whole_number("num_frames", num_frames)
        self.action_shift = whole_number("action_shift", action_shift, 0)
        self.frame_spacing = whole_number("frame_spacing", frame_spacing)
        self.tokenizer.token_ids(self.num_frames * len(self._cameras))  # refuses now what would not fit
        spec = WindowSpec(self.action_shift + self.tokenizer.action_horizon, 0, 0)
        self._index = WindowIndex(self.store.episode_ends, spec, self.store.split(split))
        self._report_short_episodes()

        labels = {number: label for label, number in self.store.game_mapping.items()} | {0: UNCONDITIONAL}
        numbers, self._games = np.unique(self.store.game_ids[self._index.episodes], return_inverse=True)
        self._labels = np.array([labels[number] for number in numbers.tolist()], object)
        self._ids = np.array([self.tokenizer.game_id(label) for label in self._labels], np.int64)
        self._take_options(
            task=task,
            tokenizer=task_tokenizer,
            max_task_tokens=max_task_tokens,
            ids=ids,
            pad_dims=pad_dims,
            transform=transform,
        )

    @property
    def too_short(self) -> Ints:
        """The episodes of the split that give no item."""
        return self._index.too_short

    def _gather(self, indices: Ints) -> Item:
        now, first, last, place = self._index.locate(indices)
        games = self._games.take(place)
        batch: Item = {"game": self._labels.take(games).tolist()}
        shown = np.zeros(len(now), np.int64)
        if self._cameras:
            rows, real = slot_rows(now, first, last, self.frame_spacing * np.arange(1 - self.num_frames, 1))
            frames = self.store.column(self._cameras[0].name).take(rows)
            frames[~real] = 0
            shown = real.sum(1)
            batch |= {"frames": frames, "dropped_frames": ~real, "images": frames, "dropped_images": ~real}
        packed = None
        if self.tokenizer.training:
            rows = now[:, None] + np.arange(self.action_shift, self._index.spec.length)
            packed = self.store.column("action").take_windows(rows)
            batch |= self._controls(packed)
            if self.tokenizer.layout != self._packing.layout:
                packed = packed.take(self._order, 2)
        return batch | self.tokenizer.encode_batch(shown, self._ids.take(games), packed)

    def _item(self, index: int) -> Item | None:
        tokenizer = self.tokenizer
        if not tokenizer.training or type(tokenizer).encode_batch is not BatchTokenizer.encode_batch:
            return None
        now, _, _, place = self._index.locate_one(index)
        game = self._games.item(place)
        rows = np.arange(now + self.action_shift, now + self._index.spec.length)
        packed = self.store.column("action").take(rows)
        buttons, sticks = self._places
        axes = packed[:, sticks].copy()
        axes += axes
        axes -= _ONE
        item = {
            "game": self._labels[game],
            "buttons": packed[:, buttons].copy(),
            "j_left": axes[:, :2].copy(),
            "j_right": axes[:, 2:].copy(),
        }
        if tokenizer.layout != self._packing.layout:
            packed = packed.take(self._order, 1)
        return item | tokenizer._encode_item(self._ids.item(game), packed)

    def _controls(self, packed: Array) -> Item:
        buttons, sticks = self._places
        # Both axes of a stick are copied as one item: NumPy is slow on short inner loops.
        pairs = np.moveaxis(packed[..., sticks].view(np.int64), -1, 0)
        left, right = (2 * np.ascontiguousarray(pair)[..., None].view(np.float32) - 1 for pair in pairs)
        return {"buttons": packed[..., buttons].copy(), "j_left": left, "j_right": right}
