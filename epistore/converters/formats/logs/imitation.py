"""The imitation library's .npz, which has all trajectories end to end and `indices` to part them."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from epistore.schemas.errors import DataError


def is_packed(value: Any) -> bool:
    keys = ("obs", "acts", "indices", "terminal")
    return isinstance(value, Mapping) and all(getattr(value.get(key), "ndim", 0) for key in keys)


def trajectories(arrays: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One dict for each. `indices` count actions, and a trajectory has one observation more than actions."""
    indices, steps = arrays["indices"], len(arrays["acts"])
    count = len(indices) + 1
    is_whole = indices.ndim == 1 and (indices.dtype.kind in "iu" or not len(indices))
    bounds = [0, *indices.tolist(), steps]
    if not is_whole or bounds != sorted(bounds) or len(arrays["obs"]) != steps + count:
        raise DataError(
            f"it has the keys of the imitation library, but its indices do not part {steps:,} actions and "
            f"{len(arrays['obs']):,} observations into {count:,} trajectories.",
            "Save it again. Each trajectory needs one more observation than it has actions.",
        )
    episodes: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in arrays.items():
        rows = len(values) if np.ndim(values) else None
        if key == "indices" or (key == "infos" and all(info is None for info in values.flat)):
            continue
        for number, (start, stop) in enumerate(pairwise(bounds)):
            if key == "obs":
                part = values[start + number : stop + number + 1]
            elif rows == count and (key == "terminal" or rows != steps):
                part = values[number]
            else:
                part = values[start:stop] if rows == steps else values
            episodes[number][key] = part
    return episodes
