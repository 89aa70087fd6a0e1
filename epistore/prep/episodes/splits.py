"""Choosing episodes for training and validation."""

from collections.abc import Mapping

import numpy as np

from epistore.schemas.fields import Ints


def split_episodes(count: int, val_ratio: float, seed: int) -> dict[str, Ints]:
    """`train` and `valid` as Diffusion Policy draws them, so that runs can be compared."""
    size = min(max(1, round(count * val_ratio)), count - 1)
    valid = np.zeros(count, bool)
    valid[np.random.default_rng(seed).choice(count, size=size, replace=False)] = True
    return {"train": np.flatnonzero(~valid), "valid": np.flatnonzero(valid)}


def fitting_split(splits: Mapping[str, Ints], lengths: Ints) -> str | None:
    """Where statistics are fitted: on `train` if it has steps, else on all episodes (None)."""
    return "train" if "train" in splits and lengths[splits["train"]].any() else None
