"""Frames, and the chunk of gamepad actions that follows them."""

from typing import Any

import numpy as np

from epistore.batches.base import StoreArgument, StoreDataset
from epistore.batches.tokenizer import GamepadTokenizer
from epistore.prep.actions.gamepad import UNCONDITIONAL, Packing, places
from epistore.prep.observations import default_image_keys, find_fields
from epistore.prep.windows import WindowIndex, slot_rows
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.windows import WindowSpec, whole_number


class GamepadDataset(StoreDataset):
    """One encoded item for each step t that a complete chunk of actions follows.

    Frame i of N is step t - (N - 1 - i) * `frame_spacing`, and action k is step t + `action_shift` + k.
    Without a `tokenizer`, one is made from `options` and the store's buttons, layout and games.
    """

    def __init__(
        self,
        store: StoreArgument,
        tokenizer: GamepadTokenizer | None = None,
        *,
        split: str | None = None,
        num_frames: int = 1,
        frame_spacing: int = 1,
        action_shift: int = 1,
        image_key: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(store, split)
        fields, packing = self.store.fields, Packing.of(self.store.fields)
        if packing is None:
            raise UsageError(
                "the store's action is no gamepad's.", "Use WindowDataset.", file=self.store.path
            )
        if tokenizer is not None and options:
            raise UsageError(
                f"{next(iter(options))} belongs to the tokenizer.", "Give it to GamepadTokenizer."
            )
        self.buttons, count = packing.buttons, len(packing.buttons)
        own: dict[str, Any] = {
            "num_buttons": count,
            "max_action_dim": max(25, count + 4),
            "layout": packing.layout,
        }
        own["game_mapping"] = self.store.game_mapping or None
        self.tokenizer = tokenizer or GamepadTokenizer(**own | options)
        if self.tokenizer.num_buttons != count:
            cause = f"the tokenizer has {self.tokenizer.num_buttons} buttons, but the store has {count}."
            raise UsageError(cause, f"Pass num_buttons={count}, or convert with --buttons.")
        self._packing, self._order = packing, np.empty(count + 4, np.int64)
        for theirs, ours in zip(places(count, self.tokenizer.layout), packing.places, strict=True):
            self._order[theirs] = np.arange(count + 4)[ours]

        keys = default_image_keys(fields) if image_key is None else [image_key]
        if len(keys) > 1:
            raise UsageError(
                f"the store has several cameras: {', '.join(keys)}.", "Choose one with image_key."
            )
        self._cameras = find_fields(fields, keys, "image", "image_key")
        self.num_frames = whole_number("num_frames", num_frames)
        self.action_shift = whole_number("action_shift", action_shift, 0)
        self.frame_spacing = whole_number("frame_spacing", frame_spacing)
        self.tokenizer.token_ids(self.num_frames * len(self._cameras))
        spec = WindowSpec(self.action_shift + self.tokenizer.action_horizon, 0, 0)
        self._index = WindowIndex(self.store.episode_ends, spec, self.store.split(split))
        self._report_short_episodes(self._index)

        labels = {number: label for label, number in self.store.game_mapping.items()} | {0: UNCONDITIONAL}
        numbers, self._games = np.unique(self.store.game_ids[self._index.episodes], return_inverse=True)
        self._labels = np.array([labels[number] for number in numbers.tolist()], object)
        self._ids = np.array([self.tokenizer.game_id(label) for label in self._labels], np.int64)

    @property
    def too_short(self) -> Ints:
        """The episodes of the split that give no item."""
        return self._index.too_short

    def __len__(self) -> int:
        return len(self._index)

    def _gather(self, indices: Ints) -> dict[str, Any]:
        now, first, last, place = self._index.locate(indices)
        games, shown, packed = self._games.take(place), np.zeros(len(now), np.int64), None
        batch: dict[str, Any] = {"game": self._labels.take(games).tolist()}
        for camera in self._cameras:
            rows, real = slot_rows(now, first, last, self.frame_spacing * np.arange(1 - self.num_frames, 1))
            frames, shown = self.store.column(camera.name).take(rows), real.sum(1)
            frames[~real] = 0
            batch |= {"frames": frames, "dropped_frames": ~real, "images": frames, "dropped_images": ~real}
        if self.tokenizer.training:
            rows = now[:, None] + np.arange(self.action_shift, self._index.spec.length)
            packed, (buttons, sticks) = self.store.column("action").take_windows(rows), self._packing.places
            # Both axes of a stick are copied as one item: NumPy is slow on short inner loops.
            pairs = np.moveaxis(packed[..., sticks].view(np.int64), -1, 0)
            left, right = (2 * np.ascontiguousarray(pair)[..., None].view(np.float32) - 1 for pair in pairs)
            batch |= {"buttons": packed[..., buttons].copy(), "j_left": left, "j_right": right}
            if self.tokenizer.layout != self._packing.layout:
                packed = packed.take(self._order, 2)
        return batch | self.tokenizer.encode_batch(shown, self._ids.take(games), packed)
