"""Scaling each dimension of a vector, and undoing that."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Field, short_name
from epistore.schemas.stats import Stats

EPS = 1e-6
MODES = ("minmax", "zscore", "quantile")


@dataclass(frozen=True, eq=False)
class Scaling:
    """y = (x - center) / scale per dimension. Where `scale` is 0, y is 0 and the inverse gives `center`.

    `bounds` are the values that map to -1 and 1, for a scaling made from a range.
    """

    center: Array
    scale: Array
    bounds: tuple[Array, Array] | None = None

    @classmethod
    def from_range(cls, low: Array, high: Array, eps: float = EPS) -> "Scaling":
        half = np.where(high - low < eps, 0.0, (high - low) / 2)
        return cls(low + half, half, (low, high))

    @classmethod
    def fit(cls, field: Field, stats: Stats, mode: str | None) -> "Scaling":
        if mode is None:
            return cls(np.zeros(field.width), np.ones(field.width))
        if mode not in MODES:
            raise unknown_name("normalization", str(mode), MODES)
        if field.name not in stats.fields:
            raise UsageError(
                f"these statistics do not cover '{field.name}'.",
                f"Use others, or leave it as it is: normalize={{'{short_name(field.name)}': None}}.",
            )
        of = stats[field.name].with_identity(stats.left_alone if field.name == "action" else ())
        if mode == "zscore":
            return cls(of.mean, np.where(of.std < EPS, 0.0, of.std))
        return cls.from_range(of.min, of.max) if mode == "minmax" else cls.from_range(of.q01, of.q99)

    @classmethod
    def join(cls, parts: Sequence["Scaling"]) -> "Scaling":
        def joined(arrays: Sequence[Array]) -> Array:
            return np.concatenate([np.empty(0), *arrays])

        ranges = [part.bounds for part in parts if part.bounds is not None]
        bounds = joined([low for low, _ in ranges]), joined([high for _, high in ranges])
        center, scale = joined([part.center for part in parts]), joined([part.scale for part in parts])
        return cls(center, scale, bounds if len(ranges) == len(parts) else None)

    def __len__(self) -> int:
        return len(self.center)

    def __getitem__(self, dimensions: slice) -> "Scaling":
        return Scaling(self.center[dimensions], self.scale[dimensions])

    @cached_property
    def gain(self) -> Array:
        return np.asarray(np.divide(1.0, self.scale, out=np.zeros(len(self)), where=self.scale != 0))

    def apply(self, values: Any, inverse: bool = False, pad_dims: int | None = None) -> Any:
        """Works in float64 and returns the caller's kind of array, on its device, in its float dtype."""
        torch: Any = sys.modules.get("torch")  # whoever passes a tensor has imported it
        is_tensor = torch is not None and isinstance(values, torch.Tensor)
        values = values if is_tensor else np.asarray(values)
        if inverse and tuple(values.shape[-1:]) == (pad_dims,):
            values = values[..., : len(self)]
        if tuple(values.shape[-1:]) != (len(self),):
            raise UsageError(
                f"the normalizer has {len(self)} dimensions here, but the values have "
                f"shape {tuple(values.shape)}.",
                "The last axis must be the dimensions, with observations joined in the order of obs_keys.",
            )
        center = self.center
        factor = self.scale if inverse else self.gain
        if is_tensor:
            work = torch.float32 if values.device.type == "mps" else torch.float64  # MPS has no float64
            center, factor = (torch.tensor(v, dtype=work, device=values.device) for v in (center, factor))
        with np.errstate(invalid="ignore"):
            result = values * factor + center if inverse else (values - center) * factor
        if pad_dims and not inverse:
            zeros = (torch if is_tensor else np).zeros((*result.shape[:-1], pad_dims - len(self)))
            result = torch.cat([result, zeros.to(result)], -1) if is_tensor else np.append(result, zeros, -1)
        if is_tensor:
            return result.to(values.dtype if values.is_floating_point() else torch.float32)
        return result.astype(values.dtype if values.dtype.kind == "f" else np.float32)
