"""Padding observations and actions to one width."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number


class Padding:
    """Widens some vectors of a batch with zeros, and adds the mask of their real dimensions."""

    def __init__(self, side: str, keys: Sequence[str], width: int, pad_dims: int) -> None:
        if whole_number("pad_dims", pad_dims) < width:
            cause = f"pad_dims is {pad_dims}, but {side} has {width} dimensions."
            raise UsageError(cause, f"Raise it to {width} or more.")
        self._keys, self._mask_key = keys, f"{side}_dim_mask"
        self._mask = np.arange(pad_dims)[None] < width

    def apply(self, batch: dict[str, Any], size: int) -> None:
        for key in self._keys:
            if (values := batch.get(key)) is not None:
                batch[key] = np.zeros((*values.shape[:-1], self._mask.size), values.dtype)
                batch[key][..., : values.shape[-1]] = values
        batch[self._mask_key] = self._mask.repeat(size, 0)
