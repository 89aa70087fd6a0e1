"""Rebuilding NumPy's arrays and scalars from checked parts.

NumPy's own hooks trust a pickle: a forged dtype would have them read bytes as pointers. So a pickle never
holds a real dtype, and arrays are made here.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

_PLAIN = re.compile(r"[biufcSUOV]\d{0,9}|[mM]8")


class Dtype:
    """What a pickle says of a dtype."""

    __slots__ = ("dtype",)

    def __init__(self, code: Any, *_: Any) -> None:
        if not isinstance(code, str) or not _PLAIN.fullmatch(code):
            raise ValueError("a dtype is not one of NumPy's own")
        self.dtype = np.dtype("O" if code.startswith("O") else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        order, inner, names, members, size = state[1:6]
        if inner is not None:
            self.dtype = np.dtype((_without_objects(inner[0]), tuple(inner[1])))
        elif names is not None:
            formats = [_without_objects(members[n][0]) for n in names]
            offsets = [members[n][1] for n in names]
            self.dtype = np.dtype(
                {"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size}
            )
        elif order in ("<", ">"):
            self.dtype = self.dtype.newbyteorder(order)


class Rebuilt(np.ndarray[Any, Any]):
    """An array that a pickle fills once."""

    def __setstate__(self, state: Any) -> None:
        shape, described, fortran, data = state[-4:]
        dtype = _dtype(described)
        if self.size or self.base is not None:
            raise ValueError("an array is filled twice")
        data = data if dtype.hasobject else _bytes(data)
        size = math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize)
        if len(data) != size or (dtype.hasobject and type(data) is not list) or not dtype.itemsize:
            raise ValueError("an array's data does not fit its shape")
        checked: Any = (1, tuple(shape), dtype, bool(fortran), data)
        super().__setstate__(checked)


def _dtype(described: Any) -> np.dtype[Any]:
    if type(described) is not Dtype:
        raise ValueError("an array has no dtype")
    return described.dtype


def _without_objects(described: Any) -> np.dtype[Any]:
    if (dtype := _dtype(described)).hasobject:
        raise ValueError("objects cannot be made from bytes")
    return dtype


def _bytes(data: Any) -> bytes:
    if isinstance(data, str):  # as Python 2 wrote them
        return data.encode("latin1")
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError("an array's data is not bytes")
    return bytes(data)


def _scalar(described: Any, data: Any) -> Any:
    dtype = _dtype(described)
    return data if dtype.hasobject else np.frombuffer(_bytes(data), dtype, 1)[0]


def _from_buffer(data: Any, described: Any, shape: Any, order: Any, axes: Any = None) -> Any:
    values = np.frombuffer(data if type(data) is bytearray else _bytes(data), _without_objects(described))
    if order == "K" and axes is not None:
        return values.reshape(shape).transpose(axes)
    return values.reshape(shape, order=order)


BUILDERS: dict[str, Callable[..., Any]] = {
    "dtype": Dtype,
    "_reconstruct": lambda *_: Rebuilt((0,), np.uint8),
    "scalar": _scalar,
    "_frombuffer": _from_buffer,
}
