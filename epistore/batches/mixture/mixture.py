"""Several datasets of steps, end to end, with one shape."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from epistore.batches.base import Batches, Item, StoreBatches
from epistore.batches.keys.options import Transform
from epistore.batches.keys.transform import checked_transform
from epistore.batches.mixture.cameras import plan_cameras
from epistore.batches.mixture.entries import Path, Piece
from epistore.batches.mixture.layout import plan_values
from epistore.batches.mixture.parts import checked_parts
from epistore.batches.mixture.tasks import SharedTasks
from epistore.batches.mixture.weights import draw_shares
from epistore.batches.samplers.runs import Video
from epistore.batches.samplers.weighted import WeightedOrder
from epistore.prep.normalizer import Normalizer
from epistore.schemas.fields import Ints


class Mixture(Batches):
    """Datasets of steps end to end, for training one model on several robots, as NumPy arrays.

    Each part is normalized by its own statistics, and then padded with zeros to one width. An item has its
    part's keys, and also `dataset_index`, `obs_dim_mask`, `action_dim_mask` and, with cameras, `image_masks`.

    Attributes:
        datasets: The parts, by name.
        names: Their names, which `dataset_index` numbers.
        tasks: The texts that `task_index` numbers, over all parts.

    Example:
        >>> parts = {"arm": Windows("reach.zarr", image_keys=[]), "walker": Windows("steps.zarr")}
        >>> Mixture(parts, pad_dims=32).batch([0, -1])["action"].shape
        (2, 16, 32)
    """

    _sampler_class = WeightedOrder

    def __init__(
        self,
        datasets: Mapping[str, StoreBatches],
        weights: Mapping[str, float] | Sequence[float] | None = None,
        by_size: bool = False,
        pad_dims: int | None = None,
        cameras: Mapping[str, Sequence[str]] | None = None,
        image_size: int | tuple[int, int] | None = None,
        *,
        transform: Transform | None = None,
    ) -> None:
        """Checks that the parts fit together. Parts at different rates raise a warning.

        Args:
            datasets: Datasets of one kind by name, such as windows or transitions, with the same horizons.
            weights: How often `sampler` draws each part, by name or in order. By default by their lengths.
            by_size: Multiplies each weight by its part's length, as Octo does.
            pad_dims: The width of observations and actions. By default each has that of its widest part.
            cameras: For each slot of `images`, the cameras that may fill it. A part gives the first that it
                has, or else zeros. By default each camera's name is a slot.
            image_size: The (height, width) of all frames, or one number for both. They keep their
                proportions, centred on black.
            transform: A function from a whole batch to a batch, which runs after those of the parts.
        """
        self._parts = checked_parts(datasets)
        self.datasets, self.names = dict(datasets), list(datasets)
        self._sizes = {name: len(data) for name, data in datasets.items()}
        self._bounds = np.cumsum([0, *self._sizes.values()])
        self._shares = draw_shares(self._sizes, weights, by_size)
        self._transform = checked_transform(transform)

        values, dimension_masks = plan_values(self._parts, pad_dims)
        frames, image_masks = plan_cameras(self._parts, cameras, image_size)
        self._entries = values + frames
        self._masks = dimension_masks | image_masks
        self._tasks = SharedTasks(self._parts)
        self.tasks = list(self._tasks.texts)

    @property
    def normalizers(self) -> dict[str, Normalizer | None]:
        """Each part's normalizer, by name, with the mixture's padding. It is None for a part without one."""
        own = {name: getattr(data, "normalizer", None) for name, data in self.datasets.items()}
        return {name: None if fitted is None else self._padded(fitted) for name, fitted in own.items()}

    def _padded(self, normalizer: Normalizer) -> Normalizer:
        obs, action = normalizer.model_dims
        if (mask := self._masks.get(("obs_dim_mask",))) is not None:
            obs = max(obs, mask.shape[1])
        if (mask := self._masks.get(("action_dim_mask",))) is not None:
            action = max(action, mask.shape[1])
        return normalizer if (obs, action) == normalizer.model_dims else normalizer.padded((obs, action))

    @property
    def probabilities(self) -> dict[str, float]:
        """The share of the sampler's draws that each part gets, by name."""
        return dict(zip(self.names, map(float, self._shares), strict=True))

    def sampler(
        self,
        seed: int = 0,
        *,
        samples: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> WeightedOrder:
        """Draws the parts by weight, and all of a part's items before any of them again.

        Args:
            seed: Chooses the order. It must be the same on all ranks.
            samples: The draws of an epoch, over all ranks. The default is the mixture's length.
            rank: This process's number. By default that of torch.distributed, or else `RANK`.
            world_size: The number of processes. By default that of torch.distributed, or else `WORLD_SIZE`.

        Returns:
            This rank's indices, with `set_epoch`, `state_dict` and `load_state_dict`, in constant memory.
        """
        sizes = list(self._sizes.values())
        return self._sampler_class(sizes, self._shares, seed, samples, rank, world_size)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._sizes})"

    def _videos(self) -> Sequence[Video]:
        return [video for part in self._parts for video in part.data._videos()]

    def _gather(self, indices: Ints) -> Item:
        order = indices.argsort()
        ascending, places = indices.take(order), np.empty_like(order)
        places[order] = np.arange(len(order))
        cuts = ascending.searchsorted(self._bounds)
        numbers = np.arange(len(self._parts)).repeat(cuts[1:] - cuts[:-1])
        own_indices = ascending - self._bounds.take(numbers)
        pieces = [
            Piece(part.name, order[start:stop], part.gather(own_indices[start:stop]))
            for part, (start, stop) in zip(self._parts, pairwise(cuts.tolist()), strict=True)
            if start < stop
        ]

        batch: Item = {}
        numbers = numbers.take(places)
        for entry in self._entries:
            _set(batch, entry.path, entry.join(pieces, places))
        for path, table in self._masks.items():
            _set(batch, path, table.take(numbers, 0))
        if self.tasks and "task_index" in batch:
            batch["task_index"] = self._tasks.renumbered(batch["task_index"], numbers)
        batch["dataset_index"] = numbers
        return batch


def _set(batch: Item, path: Path, value: Any) -> None:
    for key in path[:-1]:
        batch = batch.setdefault(key, {})
    batch[path[-1]] = value
