"""Rebuilding NumPy's arrays and scalars from checked parts.

NumPy's own hooks trust a pickle: a forged dtype would have them read bytes as pointers. So a pickle never
holds a real dtype, and arrays are made here.
"""

import math
import re
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

_PLAIN = re.compile(r"[biufcSUOV]\d{0,9}|[mM]8")
# In the order in which Python's array module numbers them.
_MACHINE_FORMATS = (
    "u1", "i1", "<u2", ">u2", "<i2", ">i2", "<u4", ">u4", "<i4", ">i4", "<u8", ">u8", "<i8", ">i8",
    "<f4", ">f4", "<f8", ">f8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be",
)  # fmt: skip


class Dtype:
    """What a pickle says of a dtype."""

    __slots__ = ("dtype",)

    def __init__(self, code: Any, *_: Any) -> None:
        if getattr(code, "__name__", None) == "numpy.record":  # a recarray; its state gives the members
            code = "V"
        if not isinstance(code, str) or not _PLAIN.fullmatch(code):
            raise ValueError("a dtype is not one of NumPy's own")
        self.dtype = np.dtype("O" if code.startswith("O") else code)

    def __repr__(self) -> str:
        return str(self.dtype)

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
            if self.dtype.kind in "mM":
                unit, multiple = state[8][1][:2]
                self.dtype = np.dtype(f"{self.dtype.kind}8[{multiple:d}{_bytes(unit).decode()}]")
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

    def __repr__(self) -> str:
        return repr(np.asarray(self))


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


def masked(state: Any) -> Any:
    """A masked array, whose mask follows its data."""
    _, shape, described, fortran, data, mask, _fill = state
    values = Rebuilt((0,), np.uint8)
    values.__setstate__((shape, described, fortran, data))
    flags = np.frombuffer(_bytes(mask), np.ma.make_mask_descr(values.dtype))
    return np.ma.MaskedArray(np.asarray(values), flags.reshape(shape, order="F" if fortran else "C"))


def masked_constant() -> Any:
    return np.ma.masked


def from_items(code: str, items: Any = ()) -> Any:
    """An `array.array`, as protocols 0 to 2 give it."""
    if code in ("u", "w"):
        return str(items)
    if isinstance(items, str | bytes):
        return np.frombuffer(_bytes(items), array(code).typecode)
    return np.array(array(code, items))


def from_machine_bytes(_kind: Any, _code: str, machine_format: int, data: Any) -> Any:
    """An `array.array`, as later protocols give it."""
    layout = _MACHINE_FORMATS[machine_format]
    return _bytes(data).decode(layout) if layout.startswith("utf") else np.frombuffer(_bytes(data), layout)


BUILDERS: dict[str, Callable[..., Any]] = {
    "dtype": Dtype,
    "_reconstruct": lambda *_: Rebuilt((0,), np.uint8),
    "scalar": _scalar,
    "_frombuffer": _from_buffer,
}
