"""The values of one pandas column or index, from the parts that pandas 1, 2 and 3 pickle."""

from itertools import pairwise
from typing import Any

import numpy as np

from epistore.converters.containers.pickles.inert import Inert
from epistore.schemas.fields import Array

_ARROW_NUMBERS = {"halffloat": "float16", "float": "float32", "double": "float64"} | {
    f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_ARROW_OFFSETS = {"string": "<i4", "large_string": "<i8"}
_TIME_UNITS = {7: "s", 8: "ms", 9: "us", 10: "ns"}  # NumPy's numbers for them


class UnknownColumn(ValueError):
    """Its values are in a form that is not read. The message names the form."""


def values_of(column: Any) -> Array:
    """Missing numbers are masked, and missing text is None. Times become ISO text, and durations seconds."""
    if isinstance(column, np.ndarray):
        return _without_times(column)
    if column.package == "pyarrow":
        return _arrow(column)
    if column.name in ("_new_Index", "_new_DatetimeIndex"):
        return _index(column.arguments[1])
    if column.name == "__pyx_unpickle_NDArrayBacked":
        return _backed(column.arguments[0].name, *column.state[:2])
    state = column.state if isinstance(column.state, dict) else {}
    if "_mask" in state:
        return np.ma.MaskedArray(state["_data"], state["_mask"]) if state["_mask"].any() else state["_data"]
    for key in ("_pa_array", "_ndarray", "_data", "_codes"):
        if isinstance(inner := state.get(key), Inert):
            return values_of(inner)
        if inner is not None:
            return _backed(column.name, state.get("_dtype"), inner)
    raise UnknownColumn(column.name)


def timestamp(held: Inert) -> str:
    ticks, _, zone, *rest = held.arguments
    unit = _TIME_UNITS[rest[0]] if rest else "ns"
    return str(_without_times(np.array([ticks], f"M8[{unit}]"), is_utc=zone is not None)[0])


def _index(parts: dict[str, Any]) -> Array:
    if "data" not in parts:
        raise UnknownColumn("index")
    return values_of(parts["data"])


def _backed(kind: str, dtype: Any, values: Array) -> Array:
    """An extension array that gives a meaning to one NumPy array."""
    if kind == "Categorical":
        return decoded(values, values_of(dtype.state["categories"]))
    if kind == "PeriodArray":
        raise UnknownColumn(kind)
    return _without_times(values, is_utc=isinstance(dtype, Inert))


def decoded(codes: Array, labels: Array) -> Array:
    """The label of each code, of which -1 stands for a missing value."""
    if (codes < 0).any():
        labels = np.append(labels.astype(object), np.array([None]))
    return np.asanyarray(labels[codes])


def _without_times(values: Array, is_utc: bool = False) -> Array:
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, timezone="UTC" if is_utc else "naive").astype(object)
    return values


def _arrow(column: Inert) -> Array:
    """Arrow's buffers. pandas 3 keeps all text in them, even the names of columns."""
    if column.name == "chunked_array":
        chunks = [_arrow(chunk) for chunk in column.arguments[0]]
        mask = np.concatenate([np.ma.getmaskarray(chunk) for chunk in chunks])
        return np.ma.MaskedArray(np.concatenate([np.asarray(chunk) for chunk in chunks]), mask)
    kind, length, _, offset, buffers, *_ = column.arguments[0]
    name = kind.arguments[0] if kind.name == "type_for_alias" else kind.name
    if name not in ("bool", *_ARROW_NUMBERS, *_ARROW_OFFSETS):
        raise UnknownColumn(f"Arrow {name}")
    validity, *data = (b"" if buffer is None else buffer.arguments[0] for buffer in buffers)
    if name == "bool":
        values = _bits(data[0], offset, length)
    elif name in _ARROW_NUMBERS:
        values = np.frombuffer(data[0], _ARROW_NUMBERS[name], offset + length)[offset:]
    else:
        ends = np.frombuffer(data[0], _ARROW_OFFSETS[name], offset + length + 1)[offset:]
        values = _texts(data[1], ends)
    if not validity or (present := _bits(validity, offset, length)).all():
        return values
    if values.dtype == object:
        values[~present] = None
        return values
    return np.ma.MaskedArray(values, ~present)


def _bits(data: bytes, offset: int, length: int) -> Array:
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return bits[offset : offset + length].astype(bool).reshape(length)


def _texts(data: bytes, ends: Array) -> Array:
    if ends[0] < 0 or ends[-1] > len(data) or (ends[1:] < ends[:-1]).any():
        raise ValueError("texts lie outside their buffer")
    return np.array([data[start:stop].decode() for start, stop in pairwise(ends.tolist())], object)
