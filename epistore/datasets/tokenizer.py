"""The gamepad tokenizer, for single items and a model's output."""

import contextlib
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
        if not isinstance(data, Mapping):
            raise UsageError(f"the item is a {type(data).__name__}.", "Pass a dict of frames and controls.")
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
        if isinstance(data, Mapping) and "action_tensor" not in data:
            raise UsageError("the model's output has no 'action_tensor'.", "Pass the actions themselves.")
        actions = data["action_tensor"] if isinstance(data, Mapping) else data
        controls = unpack_gamepad(_numpy(actions), self.num_buttons, self.layout)
        if not isinstance(actions, torch.Tensor):
            return controls
        return {key: torch.from_numpy(values).to(actions.device) for key, values in controls.items()}

    def pack_actions(self, buttons: Any, j_left: Any, j_right: Any) -> Any:
        """Packs controls in this tokenizer's layout, without padding.

        Args:
            buttons: [..., T, num_buttons] in 0 ... 1.
            j_left: The left stick, [..., T, 2] in -1 ... 1.
            j_right: The right stick, likewise.

        Returns:
            float32 [..., T, num_buttons + 4], a tensor if `buttons` is one. As in NitroGen, a single chunk
            [1, T, n] comes back without its first axis.
        """
        packed = pack_gamepad(_numpy(buttons), _numpy(j_left), _numpy(j_right), self.layout)
        if packed.shape[-1] != self.num_buttons + 4:
            count = packed.shape[-1] - 4
            cause = f"there are {count} buttons, but the tokenizer has {self.num_buttons}."
            raise UsageError(cause, f"Make it with num_buttons={count}.")
        if packed.ndim == 3 and len(packed) == 1:
            packed = packed[0]
        return torch.from_numpy(packed).to(buttons.device) if isinstance(buttons, torch.Tensor) else packed

    def unpack_actions(self, actions: Any) -> tuple[Any, Any, Any]:
        """The inverse of `pack_actions`, also for a model's padded output.

        Args:
            actions: Packed actions [..., width].

        Returns:
            `j_left`, `j_right` and `buttons`, as `decode` gives them.
        """
        controls = self.decode(actions)
        return controls["j_left"], controls["j_right"], controls["buttons"]

    def check_batch_size(self, data: Mapping[str, Any]) -> tuple[bool, int]:
        """Tells a batch from a single item by its frames.

        Args:
            data: Has `images` or `frames`, with four axes for an item and five for a batch.

        Returns:
            Whether it is a batch, and its size, which is 1 for an item.
        """
        frames = data.get("images", data.get("frames")) if isinstance(data, Mapping) else None
        shape = tuple(getattr(frames, "shape", ()))
        if len(shape) not in (4, 5):
            cause = f"the images have shape {shape}." if shape else "there is no array 'images' or 'frames'."
            raise UsageError(cause, "Pass a dict whose images are [N, H, W, C], or [B, N, H, W, C].")
        return (True, int(shape[0])) if len(shape) == 5 else (False, 1)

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
    if isinstance(values, torch.Tensor):
        return np.asarray(values.detach().cpu().double())
    with contextlib.suppress(TypeError, ValueError):
        if (array := np.asarray(values)).dtype.kind in "biuf":
            return array
        if isinstance(values, np.ndarray) or hasattr(values, "__array__"):  # such as bfloat16, or objects
            return array.astype(np.float64)
    raise UsageError(
        f"expected numbers, but got {values!r:.60}.", "Pass an array, a tensor or lists of one length."
    )
