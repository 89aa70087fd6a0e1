"""Gymnasium's spaces, as Minari keeps them in JSON."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.prep.blocks import read_blocks
from epistore.schemas.fields import Field
from epistore.schemas.source import Source

Space = dict[str, Any]


def of_paths(fields: Mapping[str, Field]) -> Space:
    """A Dict with a level for each level of the paths, and a Box for each field."""
    root: Space = {"type": "Dict", "subspaces": {}}
    for path, field in fields.items():
        *groups, leaf = path.split("/")
        space = root
        for group in groups:
            space = space["subspaces"].setdefault(group, {"type": "Dict", "subspaces": {}})
        space["subspaces"][leaf] = _box(field)
    return root


def of_action(source: Source, declared: Any) -> Space:
    """The space that a Minari source declared, if it holds these actions.

    Otherwise single integers are Discrete, from 0 or below to the largest, and all else is a Box.
    """
    action = source.fields["action"]
    low, high = _range(source, action)
    is_discrete = action.width == 1 and action.numpy_dtype.kind in "iu"
    with contextlib.suppress(ValueError, TypeError, KeyError):
        space: Space = json.loads(declared)
        if space["type"] == "Discrete":
            fits, least, most = is_discrete, space["start"], space["start"] + space["n"] - 1
        else:
            fits = (space["dtype"], tuple(space["shape"])) == (action.dtype, action.shape)
            least, most = np.min(space["low"]), np.max(space["high"])
        if fits and least <= low and high <= most:
            return space
    if not is_discrete:
        return _box(action)
    start = min(0, int(low))
    return {"type": "Discrete", "dtype": "int64", "start": start, "n": int(high) - start + 1}


def _box(field: Field) -> Space:
    """Recordings do not tell their bounds, so these are the dtype's."""
    dtype = field.numpy_dtype
    bounds: tuple[float, float] = (-np.inf, np.inf)
    if dtype.kind == "b":
        bounds = (0, 1)
    elif dtype.kind in "iu":
        bounds = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = (np.full(field.shape, bound, dtype).tolist() for bound in bounds)
    return {"type": "Box", "dtype": field.dtype, "shape": list(field.shape), "low": low, "high": high}


def _range(source: Source, field: Field) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for _, values in read_blocks(source, field.name):
        if values.size:
            low, high = min(low, values.min().item()), max(high, values.max().item())
    return low, high
