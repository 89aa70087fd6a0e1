"""Scaling each dimension of a vector, and undoing that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from epistore.prep.frameworks import as_numbers, framework_of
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

    def apply(self, values: Any, inverse: bool = False, model_width: int = 0) -> Any:
        """Returns the caller's kind of array, on its device, in its float dtype.

        Scaled values are filled up with zeros to `model_width`, and the inverse takes them with or without.
        """
        values = as_numbers(values, "the values to scale")
        framework, shape = framework_of(values), tuple(values.shape)
        pad_dims = model_width if model_width > len(self) else None
        widths = [len(self), pad_dims] if inverse and pad_dims else [len(self)]
        if not shape or shape[-1] not in widths:
            raise self._misfit(shape, inverse, pad_dims)
        center = framework.working(self.center, values)
        with np.errstate(invalid="ignore"):
            if inverse:
                result = values[..., : len(self)] * framework.working(self.scale, values) + center
            else:
                result = (values - center) * framework.working(self.gain, values)
        if pad_dims and not inverse:
            result = framework.padded(result, pad_dims)
        return framework.result(result, values)

    def _misfit(self, shape: tuple[int, ...], inverse: bool, pad_dims: int | None) -> UsageError:
        own = f"{len(self)} dimensions here"
        remedy = "The last axis must be the dimensions, with observations joined in the order of obs_keys."
        if inverse and pad_dims:
            own += f", or {pad_dims} with padding"
        if inverse and shape and shape[-1] > len(self):
            remedy += f" If the model's vectors are padded, use normalizer.padded({shape[-1]})."
        return UsageError(f"the normalizer has {own}, but the values have shape {shape}.", remedy)
