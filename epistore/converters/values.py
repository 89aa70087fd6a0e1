"""Turning loose Python values into arrays, or into JSON."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array
from epistore.schemas.limits import MAX_NESTING

SEQUENCES = (list, tuple, deque)


def too_deep() -> DataError:
    return DataError(
        f"values are nested more than {MAX_NESTING} levels deep, which is the limit.",
        "Flatten them, and check that nothing contains itself.",
    )


def dtype_name(values: Array) -> str:
    return TEXT if values.dtype == object else values.dtype.name


def flatten(values: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, by path. A list of one dict per step counts as a dict of lists."""
    if depth > MAX_NESTING:
        raise too_deep()
    for key, value in values.items():
        name = f"{prefix}{text_of(key)}"
        if _holds_dicts(value):
            value = transpose(value, f"{name}/")
        if isinstance(value, Mapping):
            yield from flatten(value, f"{name}/", depth + 1)
        else:
            yield name, value


def transpose(steps: Sequence[Any], prefix: str = "") -> dict[Any, list[Any]]:
    """A list of dicts, which must all have the same keys, as a dict of lists."""
    keys = steps[0].keys()
    for row, step in enumerate(steps):
        if not isinstance(step, Mapping):
            raise DataError(f"expected a dict as in row 0, but found {brief(step)}.", row=row)
        if step.keys() != keys:
            key = next(key for key in (*keys, *step) if key not in keys or key not in step)
            raise DataError(
                f"the key is {'missing, but row 0 has' if key in keys else 'present, but row 0 lacks'} it.",
                "Give every step the same keys, or leave this one out with --drop.",
                field=f"{prefix}{text_of(key)}",
                row=row,
            )
    return {key: [step[key] for step in steps] for key in keys}


def to_array(value: Any) -> Array:
    """Numbers as a numeric array, or one text per step as an object array. Anything else is an error."""
    if hasattr(value, "detach"):  # a torch tensor; NumPy lacks bfloat16, which float32 holds exactly
        value = value.detach().cpu()
        return np.asarray((value.float() if "bfloat" in str(value.dtype) else value).numpy())
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            raise DataError("the array has masked values.", "Fill them first, with NaN for one.")
        if value.dtype.kind not in "OSU":
            return np.asarray(value, value.dtype.newbyteorder("="))
        value = value.tolist()
    if isinstance(value, SEQUENCES) and len(value):
        if all(isinstance(item, str | bytes) for item in value):
            return np.fromiter(map(text_of, value), object, len(value))
        if hasattr(value[0], "detach"):
            value = [to_array(item) for item in value]
    if (array := _numbers(value)) is not None:
        return array
    raise _bad_row(value)


def _numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError, OverflowError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _bad_row(value: Any) -> DataError:
    remedy = "Mend the row, or leave the field out with --drop."
    shape = None
    for row, item in enumerate(value if isinstance(value, SEQUENCES) else ()):
        array = _numbers(item)
        if array is None:
            return DataError(f"expected numbers, but found {brief(item)}.", remedy, row=row)
        if (shape := array.shape if shape is None else shape) != array.shape:
            return DataError(f"expected shape {shape} as in row 0, but found {array.shape}.", remedy, row=row)
    return DataError(f"expected numbers, but found {brief(value)}.", "Leave the field out with --drop.")


def _holds_dicts(value: Any) -> bool:
    listed = isinstance(value, SEQUENCES) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim
    )
    return bool(listed and len(value) and isinstance(value[0], Mapping))


def brief(value: Any) -> str:
    import reprlib

    return reprlib.repr(value)


def text_of(value: Any) -> str:
    """Bytes that are not UTF-8 survive as surrogates."""
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)


def to_json(value: Any, depth: int = 0) -> Any:
    """An attribute as JSON values. NaN and infinity, which JSON lacks, become their names."""
    if depth > MAX_NESTING:
        raise too_deep()
    if isinstance(value, np.ndarray | np.generic) and value.dtype != np.longdouble:
        value = value.tolist()
    if isinstance(value, Mapping):
        return {text_of(key): to_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, SEQUENCES):
        return [to_json(item, depth + 1) for item in value]
    if value is None or isinstance(value, bool | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return text_of(value)
