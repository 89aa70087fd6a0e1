"""Short arrays that divide a run of steps into episodes, by their lengths, starts or ends."""

import re

import numpy as np

from epistore.converters.assembly.keys.spellings import in_words
from epistore.schemas.fields import Array, Ints

_NAME = re.compile(
    r"(?:episode|ep|traj|trajectory|seq|path|rollout|demo)s?_(len|length|start|offset|end)s?"
    r"(?:_(?:idxs?|index|indices|ids))?|(len|length)s"
)


def names_bounds(key: str) -> bool:
    return bool(_NAME.fullmatch(in_words(key)))


def inner_ends(key: str, values: Array, steps: int) -> Ints | None:
    """The exclusive ends of all episodes but the last. None unless the array divides the steps exactly."""
    match = _NAME.fullmatch(in_words(key))
    if not match or values.dtype.kind not in "iuf" or not 1 < values.size == len(values) < steps:
        return None
    numbers, kind = values.ravel().astype(float), match[1] or match[2]
    if kind in ("len", "length"):
        edges = np.append(0, numbers.cumsum())
    elif kind == "end":  # the last step of each, or the one after it
        edges = np.append(0, numbers + 1 if numbers[-1] == steps - 1 else numbers)
    else:
        edges = numbers if numbers[-1] == steps else np.append(numbers, steps)
    is_exact = edges[0] == 0 and edges[-1] == steps and (edges == edges.round()).all()
    return edges[1:-1].astype(np.int64) if is_exact and (np.diff(edges) > 0).all() else None
