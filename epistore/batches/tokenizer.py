"""Encoding gamepad steps for a model, in NitroGen's convention."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch

from epistore.prep.actions.gamepad import BUTTONS, game_id, number_games, pack_gamepad, places, unpack_gamepad
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.windows import whole_number

PAD, IMAGE, ACTION, GAME = 0, 1, 4, 6  # 2, 3 and 5 are reserved for language, proprioception and a separator


class GamepadTokenizer:
    """Turns frames, controls and a game into a model's inputs, and its output back into controls.

    `game_mapping` is label to id, or labels to number. docs/gamepad.md lists the keys.
    """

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
        self.action_horizon = whole_number("action_horizon", action_horizon)
        self.num_visual_tokens_per_frame = whole_number(
            "num_visual_tokens_per_frame", num_visual_tokens_per_frame
        )
        self.max_sequence_length = whole_number("max_sequence_length", max_sequence_length)
        self.num_buttons = whole_number("num_buttons", num_buttons, 0)
        self.max_action_dim = whole_number("max_action_dim", max_action_dim, self.num_buttons + 4)
        places(self.num_buttons, layout)
        self.layout, self.training = layout, True
        self.game_mapping = None if game_mapping is None else number_games(game_mapping)

    def train(self) -> Self:
        self.training = True
        return self

    def eval(self) -> Self:
        """No controls are needed, and no actions are added."""
        self.training = False
        return self

    def encode(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """A new dict with the entries of `data` as they are, and the model's inputs as tensors."""
        images, shown = {}, 0
        if data.get("frames") is not None:
            given = data.get("dropped_frames")
            dropped = np.zeros(len(data["frames"]), bool) if given is None else _numpy(given).astype(bool)
            if dropped.shape != (len(data["frames"]),):
                raise UsageError(
                    f"dropped_frames has shape {dropped.shape} for {len(data['frames'])} frames."
                )
            images = {"images": data["frames"], "dropped_images": torch.tensor(dropped)}
            shown = (~dropped).sum()
        packed = None
        if self.training:
            sizes = {"buttons": self.num_buttons, "j_left": 2, "j_right": 2}
            buttons, left, right = (self._control(data, key, size) for key, size in sizes.items())
            packed = pack_gamepad(buttons, left, right, self.layout)[None]
        arrays = self.encode_batch(np.array([shown]), np.array([self.game_id(data.get("game"))]), packed)
        return {**data, **images, **{key: torch.from_numpy(values)[0] for key, values in arrays.items()}}

    __call__ = encode

    def game_id(self, game: str | None) -> int:
        return 0 if self.game_mapping is None else game_id(game, self.game_mapping)

    def token_ids(self, frames: int) -> Ints:
        """[frames + 1, max_sequence_length]: row n is for n frames that are not dropped."""
        per_frame, has_game = self.num_visual_tokens_per_frame, self.game_mapping is not None
        if (needed := frames * per_frame + has_game) > self.max_sequence_length:
            raise UsageError(
                f"{frames} frames of {per_frame} tokens{' and the game' * has_game} make {needed} tokens, "
                f"but max_sequence_length is {self.max_sequence_length}.",
                "Raise it, or use fewer frames.",
            )
        after = np.arange(self.max_sequence_length)[::-1] - per_frame * np.arange(frames + 1)[:, None]
        return np.where(after < 0, IMAGE, np.where(after == 0, GAME if has_game else PAD, PAD))

    def encode_batch(self, shown: Ints, games: Ints, packed: Array | None) -> dict[str, Array]:
        """For each item: how many frames it shows, its game's id, and its packed actions [T, width]."""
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

    def decode(self, data: Any) -> dict[str, Any]:
        """`j_left`, `j_right` and `buttons` from `{"action_tensor": [B, T, width]}`, or from that tensor."""
        actions = data["action_tensor"] if isinstance(data, Mapping) else data
        controls = unpack_gamepad(_numpy(actions), self.num_buttons, self.layout)
        if not isinstance(actions, torch.Tensor):
            return controls
        return {key: torch.from_numpy(values).to(actions.device) for key, values in controls.items()}

    def _control(self, data: Mapping[str, Any], key: str, size: int) -> Array:
        if key not in data:
            raise UsageError(f"training needs '{key}'.", "Add it, or call eval() to encode without controls.")
        values, shape = _numpy(data[key]), (self.action_horizon, size)
        if values.shape not in (shape, (1, *shape)):
            remedy = "It must have action_horizon steps, and num_buttons or 2 values for each."
            raise UsageError(
                f"{key} must have shape {shape} or {(1, *shape)}, but has {values.shape}.", remedy
            )
        return values.reshape(shape)


def _numpy(values: Any) -> Array:
    return np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values)
