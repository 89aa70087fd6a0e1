"""Encoding gamepad steps for a model, in NitroGen's convention."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, TypedDict

import numpy as np

from epistore.prep.actions.gamepad import BUTTONS, places
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.games import game_id, number_games
from epistore.schemas.windows import whole_number

PAD, IMAGE, ACTION, GAME = 0, 1, 4, 6  # 2, 3 and 5 are reserved for language, proprioception and a separator


class TokenizerOptions(TypedDict, total=False):
    """The keywords of a tokenizer, for the datasets that make their own."""

    action_horizon: int
    max_action_dim: int
    num_visual_tokens_per_frame: int
    max_sequence_length: int
    num_buttons: int
    layout: str
    game_mapping: Mapping[Any, int] | Iterable[str] | None


class BatchTokenizer:
    """Makes a model's inputs for whole batches of gamepad steps, as NumPy arrays."""

    _blank: tuple[object, dict[str, Array]] | None = None  # an item of zeros, after the settings that made it

    def __init__(
        self,
        *,
        action_horizon: int = 16,
        max_action_dim: int = 25,
        num_visual_tokens_per_frame: int = 256,
        max_sequence_length: int = 300,
        num_buttons: int = len(BUTTONS),
        layout: str = "buttons-first",
        game_mapping: Mapping[Any, int] | Iterable[str] | None = None,
    ) -> None:
        """Starts in training mode.

        Args:
            action_horizon: Steps in a chunk of actions.
            max_action_dim: The width to which packed actions are padded with zeros.
            num_visual_tokens_per_frame: Tokens that stand for each frame.
            max_sequence_length: The length to which the tokens are padded on the left.
            num_buttons: Buttons in an action, beside the four axes.
            layout: "buttons-first" or "sticks-first".
            game_mapping: Each game's id, or labels to number from 1. With None there is no game token.
        """
        self.action_horizon = whole_number("action_horizon", action_horizon)
        self.num_visual_tokens_per_frame = whole_number(
            "num_visual_tokens_per_frame", num_visual_tokens_per_frame
        )
        self.max_sequence_length = whole_number("max_sequence_length", max_sequence_length)
        self.num_buttons = whole_number("num_buttons", num_buttons, 0)
        self.max_action_dim = whole_number("max_action_dim", max_action_dim, self.num_buttons + 4)
        places(self.num_buttons, layout)
        self.layout = layout
        self.training = True
        self.game_mapping = None if game_mapping is None else number_games(game_mapping)

    def train(self) -> Self:
        """Switches to training, where controls are needed and become `actions`. Returns the tokenizer."""
        self.training = True
        return self

    def eval(self) -> Self:
        """Switches to inference, where no controls are needed and no actions added. Returns the tokenizer."""
        self.training = False
        return self

    def game_id(self, game: str | None) -> int:
        """Looks a game up in `game_mapping`.

        Args:
            game: Its label, or None. An unknown label is an error.

        Returns:
            Its id, which is 0 without a label or without a mapping.
        """
        return 0 if self.game_mapping is None else game_id(game, self.game_mapping)

    def token_ids(self, frames: int) -> Ints:
        """The vision and language tokens for each number of frames that an item may show.

        Args:
            frames: The most frames in an item. It is an error if their tokens do not fit.

        Returns:
            int64 [frames + 1, max_sequence_length], in which row n is for n frames.
        """
        per_frame, has_game = self.num_visual_tokens_per_frame, self.game_mapping is not None
        needed = frames * per_frame + int(has_game)
        if needed > self.max_sequence_length:
            parts = f"{frames} frames of {per_frame} tokens" + (" and the game" if has_game else "")
            cause = f"{parts} make {needed} tokens, but max_sequence_length is {self.max_sequence_length}."
            raise UsageError(cause, "Raise it, or use fewer frames.")
        # How far each token lies before the frames, which fill the end of the row.
        before = np.arange(self.max_sequence_length)[::-1] - per_frame * np.arange(frames + 1)[:, None]
        ids = np.where(before < 0, IMAGE, PAD)
        if has_game:
            ids[before == 0] = GAME
        return ids

    def encode_batch(self, shown: Ints, games: Ints, packed: Array | None) -> dict[str, Array]:
        """Encodes a whole batch.

        Args:
            shown: int64 [B], the number of frames in each item that are not dropped.
            games: int64 [B], the ids of their games.
            packed: float32 [B, action_horizon, num_buttons + 4], or None for no actions.

        Returns:
            Arrays `vl_token_ids`, `vl_attn_mask`, `sa_token_ids`, `game_ids`, `embodiment_id` and
            `has_detection_target`; with `packed`, also `actions`, `actions_mask` and `has_real_action`.
        """
        count, table = len(games), self.token_ids(int(shown.max(initial=0)))
        batch = {
            "vl_token_ids": table.take(shown, 0),
            "vl_attn_mask": (table != PAD).take(shown, 0),
            "sa_token_ids": np.full((count, self.action_horizon), ACTION, np.int64),
            "game_ids": games,
            "embodiment_id": np.zeros(count, np.int64),
            "has_detection_target": np.zeros(count, bool),
        }
        if packed is not None:
            width, shape = packed.shape[2], (count, self.action_horizon, self.max_action_dim)
            batch["actions"], batch["actions_mask"] = packed, np.ones(shape, bool)
            if width < self.max_action_dim:
                batch["actions"] = np.zeros(shape, np.float32)
                batch["actions"][..., :width], batch["actions_mask"][..., width:] = packed, False
            batch["has_real_action"] = np.ones(count, bool)
        return batch

    def _encode_item(self, game: int, packed: Array) -> dict[str, Array]:
        """What `encode_batch` gives for one item with no frames."""
        settings = (
            self.action_horizon,
            self.max_action_dim,
            self.max_sequence_length,
            self.game_mapping is None,
        )
        if self._blank is None or self._blank[0] != settings:
            none = np.zeros(1, np.int64)
            batch = self.encode_batch(none, none, np.zeros_like(packed)[None])
            self._blank = settings, {key: values[0, ...] for key, values in batch.items()}
        item = {key: values.copy() for key, values in self._blank[1].items()}
        item["game_ids"][()] = game
        item["actions"][:, : packed.shape[1]] = packed
        return item
