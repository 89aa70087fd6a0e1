"""The gamepad tokenizer, for single items and a model's output."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from epistore.batches.tokenizer import BatchTokenizer
from epistore.prep.actions.gamepad import pack_gamepad, unpack_gamepad
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array


class GamepadTokenizer(BatchTokenizer):
    """Turns frames, controls and a game into a model's inputs, and its output back into controls.

    Example:
        >>> tokenizer = GamepadTokenizer(action_horizon=16, game_mapping=["Celeste"]).eval()
        >>> inputs = tokenizer.encode({"frames": np.zeros((1, 256, 256, 3), "uint8"), "game": "Celeste"})
        >>> predicted = np.full((1, 16, 25), 0.5)
        >>> tokenizer.decode({"action_tensor": predicted})["j_left"].shape
        (1, 16, 2)
    """

    def encode(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Encodes one item. Calling the tokenizer does the same.

        Args:
            data: May have `frames` [N, ...], `dropped_frames` bool [N] and `game`. In training it must have
                `buttons`, `j_left` and `j_right`, as [action_horizon, n] or [1, action_horizon, n].

        Returns:
            A new dict with the entries of `data`, the tensors that `encode_batch` describes without their
            batch axis, and for frames `images` and `dropped_images`.
        """
        images, shown = {}, 0
        if data.get("frames") is not None:
            given = data.get("dropped_frames")
            dropped = np.zeros(len(data["frames"]), bool) if given is None else _numpy(given).astype(bool)
            if dropped.shape != (len(data["frames"]),):
                cause = f"dropped_frames has shape {dropped.shape} for {len(data['frames'])} frames."
                raise UsageError(cause)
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

    def decode(self, data: Any) -> dict[str, Any]:
        """Turns a model's output into controls.

        Args:
            data: `{"action_tensor": actions}` with packed actions [B, T, width], or those actions alone.

        Returns:
            `j_left` and `j_right` [B, T, 2] in -1 ... 1, and `buttons` [B, T, num_buttons] as 0 or 1. They
            are tensors on the same device if the actions were a tensor, and otherwise arrays.
        """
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
            cause = f"{key} must have shape {shape} or {(1, *shape)}, but has {values.shape}."
            raise UsageError(cause, remedy)
        return values.reshape(shape)


def _numpy(values: Any) -> Array:
    return np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values)
