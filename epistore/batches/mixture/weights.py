"""The share of the draws that each part of a mixture gets."""

import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.wording import listing


def draw_shares(sizes: Mapping[str, int], weights: Any, by_size: bool) -> list[Fraction]:
    """Exact fractions, so that counts of draws do not drift however long a run is."""
    if weights is None:
        masses = [Fraction(size) for size in sizes.values()]
    else:
        named = _by_name(weights, list(sizes))
        masses = [_weight(name, named[name]) * (size if by_size else 1) for name, size in sizes.items()]
    total = sum(masses)
    if not total:
        raise UsageError("all weights are 0.", "Give at least one part a weight above 0.")
    return [mass / total for mass in masses]


def _by_name(weights: Any, names: list[str]) -> Mapping[str, Any]:
    if isinstance(weights, Mapping):
        if unknown := [name for name in weights if name not in names]:
            raise unknown_name("part", str(unknown[0]), names)
        if missing := [name for name in names if name not in weights]:
            raise UsageError(f"weights has none for {listing(missing)}.", "Give every part a weight.")
        return weights
    values = weights.tolist() if isinstance(weights, np.ndarray) else weights
    if not isinstance(values, list | tuple) or len(values) != len(names):
        cause = f"weights must have a number for each of {listing(names)}, but is {weights!r}."
        raise UsageError(cause, "Pass a dict by name, or a list in the parts' order.")
    return dict(zip(names, values, strict=True))


def _weight(name: str, value: Any) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise UsageError(f"the weight of '{name}' must be a number of at least 0, but is {value!r}.")
    return Fraction(float(value))
