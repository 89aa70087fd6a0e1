"""Running a user's function on a batch."""

from collections.abc import Mapping
from typing import Any

from epistore.batches.keys.options import Transform
from epistore.schemas.errors import UsageError


def checked_transform(transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        cause = f"transform must be a function, but is of type {type(transform).__name__}."
        raise UsageError(cause, "Pass one that takes a batch and returns it.")
    return transform


def transformed(transform: Transform, batch: dict[str, Any], size: int) -> dict[str, Any]:
    """The result must still be a batch of `size` items, since a loader may take it apart."""
    result = transform(batch)
    if not isinstance(result, Mapping):
        cause = f"transform must return a dict, but returned {type(result).__name__}."
        raise UsageError(cause, "End it with `return batch`.")
    return _plain(result, size)


def _plain(batch: Mapping[str, Any], size: int) -> dict[str, Any]:
    result = dict(batch)
    for key, value in result.items():
        if isinstance(value, Mapping):
            result[key] = _plain(value, size)
            continue
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if tuple(shape[:1]) != (size,):
            cause = f"transform gave '{key}' the shape {tuple(shape)} in a batch of {size}."
            raise UsageError(cause, "Every value needs a first axis with an entry for each item.")
    return result
