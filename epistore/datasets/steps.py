"""The batches of `epistore.batches` as torch datasets."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import from_numpy
from torch.utils.data import Dataset, default_collate

from epistore.batches import Returns, Transitions, Windows
from epistore.batches.base import Batches, Item
from epistore.batches.gamepad import GamepadChunks
from epistore.datasets.batch import Batch
from epistore.datasets.tokenizer import GamepadTokenizer
from epistore.schemas.errors import UsageError


class TorchDataset(Batches, Dataset[Item]):
    """Turns arrays into tensors, without a copy. Among a class's bases it goes before the kind of batches."""

    def _converted(self, batch: Item) -> Item:
        return {key: _tensors(value) for key, value in batch.items()}

    def _converted_item(self, item: Item) -> Item:
        return {key: value if type(value) is str else from_numpy(value) for key, value in item.items()}

    @staticmethod
    def collate_fn(items: Sequence[Item]) -> Item:
        """Stacks items as a stock DataLoader does. It is the `data_collator` for Hugging Face's `Trainer`.

        Args:
            items: Items of this dataset, which may hold nested cameras and texts.
        """
        batch: Item = default_collate(items)  # type: ignore[arg-type]
        if not batch:
            cause = "the items are empty: Trainer removes each key that the model's forward does not name."
            raise UsageError(cause, "Name them there, or pass remove_unused_columns=False.")
        return batch

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Item]:
        if type(self).__getitem__ is not _GETITEM:  # a subclass's own items take precedence over speed
            return [self[index] for index in indices]
        return Batch(partial(self.batch, indices), len(indices))


_GETITEM = Batches.__getitem__


def _tensors(value: Any) -> Any:
    if type(value) is dict:
        return {key: _tensors(own) for key, own in value.items()}
    return value if type(value) is list else from_numpy(value)  # a list holds texts


class WindowDataset(TorchDataset, Windows):
    """Demonstration windows as tensors, in Diffusion Policy's convention.

    An item has `obs` float32 [obs_horizon, D], `action` float32 [pred_horizon, A], `mask` bool
    [pred_horizon] and, with cameras, `images` {name: [obs_horizon, H, W, C]}. A stock DataLoader gets each
    batch in one piece. The arguments and attributes are those of `epistore.batches.Windows`.

    Example:
        >>> data = WindowDataset("reach.zarr", pred_horizon=16, obs_horizon=2, split="train")
        >>> batch = next(iter(DataLoader(data, batch_size=64, shuffle=True)))
        >>> actions = data.normalizer.unnormalize_action(batch["action"])
    """


class ReturnDataset(TorchDataset, Returns):
    """Return-conditioned windows as tensors, for Decision Transformers.

    By default an item has `observations`, `actions` (each step's previous one), `target_actions`,
    `returns_to_go`, `timesteps` and `mask`, padded with zeros on the right. `epistore.batches.Returns` has
    the same arguments and attributes, and describes the paper's style too.

    Example:
        >>> data = ReturnDataset("steps.zarr", seq_len=20)
        >>> batch = next(iter(DataLoader(data, batch_size=64, shuffle=True)))
    """


class TransitionDataset(TorchDataset, Transitions):
    """Transitions as tensors, for offline reinforcement learning.

    An item has `obs`, `action` and `next_obs`, the scalars `reward`, `discount`, `terminated` and `truncated`
    and, with cameras, `images` and `next_images`. A target is `reward + discount * value(next_obs)`.
    `epistore.batches.Transitions` has the same arguments and attributes, and tells how episodes end.

    Example:
        >>> data = TransitionDataset("reach.zarr", n_step=3, gamma=0.99)
        >>> batch = next(iter(DataLoader(data, batch_size=256, shuffle=True)))
    """


class GamepadDataset(TorchDataset, GamepadChunks):
    """Frames and the chunk of gamepad actions that follows them, as tensors, in NitroGen's convention.

    There is an item for each step that a complete chunk follows. It has `game`, `frames`, `dropped_frames`,
    `buttons`, `j_left` and `j_right`, and all that `GamepadTokenizer.encode` adds to them.

    Example:
        >>> data = GamepadDataset("gamepad.zarr", action_horizon=16)
        >>> controls = data.tokenizer.decode(data.batch([0, 1])["actions"])
    """

    tokenizer: GamepadTokenizer
    _tokenizer_class = GamepadTokenizer
