"""Features that a store has no direct form for: steps of varying size, lists of texts, and raw bytes."""

import base64
import json
from typing import Any

import numpy as np

from epistore.converters.formats.rlds import frames
from epistore.converters.formats.rlds.features import UNKNOWN_SIDE, Leaf
from epistore.schemas.fields import TEXT, Array, Field


def is_padded(leaf: Leaf) -> bool:
    """Whether each step is one array of numbers, whose shape may vary."""
    if leaf.is_regular or leaf.dtype == TEXT:
        return False
    return leaf.depth == 1 or (leaf.depth == 2 and UNKNOWN_SIDE not in leaf.shape)


def is_json(leaf: Leaf) -> bool:
    """Whether each step is more than one array of numbers or one text can hold."""
    if leaf.is_regular:
        return leaf.dtype == TEXT and leaf.shape not in ((), (1,))
    return not is_padded(leaf)


def step_arrays(leaf: Leaf, steps: list[Any]) -> list[Array]:
    """The nested values of a padded leaf, as one array for each step."""
    if leaf.depth == 1:
        return steps
    if leaf.encoding == "image":
        frame = Field.of(leaf.path, leaf.dtype, leaf.shape)
        return [frames.decode(leaf, np.array(step, object).ravel(), frame, 0) for step in steps]
    return [np.array(step, leaf.dtype).reshape(len(step), *leaf.shape) for step in steps]


def shapes_of(leaf: Leaf, steps: list[Any]) -> Array:
    """Those of `step_arrays`, without decoding anything."""
    shapes = [step.shape if leaf.depth == 1 else (len(step), *leaf.shape) for step in steps]
    return np.array(shapes, np.int64).reshape(len(steps), len(leaf.shape) + leaf.depth - 1)


def padded(arrays: list[Array], dtype: str, shape: tuple[int, ...]) -> Array:
    result = np.zeros((len(arrays), *shape), dtype)
    for row, array in zip(result, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return result


def is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become a data URL, so that none is lost."""
    return data.decode() if is_text(data) else f"data:;base64,{base64.b64encode(data).decode()}"


def as_lists(value: Any) -> Any:
    """Nested values as lists, numbers and texts."""
    if isinstance(value, np.ndarray):
        return as_lists(value.tolist()) if value.dtype == object else value.tolist()
    if isinstance(value, list):
        return [as_lists(item) for item in value]
    return as_text(value)


def as_json(steps: list[Any]) -> Array:
    return np.fromiter((json.dumps(as_lists(step), ensure_ascii=False) for step in steps), object, len(steps))
