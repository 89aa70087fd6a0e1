"""torch's tensors as NumPy arrays, without torch, on whatever device they were saved from."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from epistore.converters.containers.budget import Budget
from epistore.schemas.fields import Array

_STORAGES = {
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "ShortStorage": "int16",
    "CharStorage": "int8",
    "ByteStorage": "uint8",
    "UntypedStorage": "uint8",
    "BoolStorage": "bool",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
}


class Storage:
    """Room for a storage's values: the older file format gives them after the tensors that view them."""

    __slots__ = ("_kind", "size", "values")

    def __init__(self, kind: Any, count: int, budget: Budget) -> None:
        name = getattr(kind, "__name__", "").rpartition(".")[2]
        if name not in _STORAGES:
            raise ValueError(f"a tensor has the storage {name[:40]}, which holds no plain numbers")
        self._kind = _STORAGES[name]
        dtype = np.dtype(self._kind.replace("bfloat16", "float32"))  # which holds bfloat16 exactly
        self.size = count * (2 if self._kind == "bfloat16" else dtype.itemsize)
        budget.spend(max(0, count) * dtype.itemsize)
        self.values = np.zeros(count, dtype)

    def __setstate__(self, state: Any) -> None:
        raise ValueError("a storage has no state")

    def fill(self, data: bytes | memoryview) -> None:
        if len(data) != self.size:
            raise ValueError("a tensor's data is cut off")
        if self._kind == "bfloat16":
            self.values.view(np.uint32)[:] = np.frombuffer(data, "<u2").astype(np.uint32) << 16
        else:
            self.values[:] = np.frombuffer(data, self.values.dtype.newbyteorder("<"))


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *rest: Any, dtype: str = "") -> Array:
    if type(storage) is not Storage:
        raise ValueError("a tensor has no storage")
    if len(rest) > 2 and rest[2] and any(rest[2].values()):
        raise ValueError("a tensor is a lazily negated or conjugated view")
    values = storage.values.view(dtype) if dtype else storage.values
    if not math.prod(shape):
        return np.zeros(shape, values.dtype)
    # The constructor checks that every element lies within the buffer.
    steps = [stride * values.itemsize for stride in strides]
    return np.ndarray(tuple(shape), values.dtype, values, offset * values.itemsize, steps)


def _typed_tensor(*arguments: Any) -> Array:
    name = getattr(arguments[6], "__name__", "").removeprefix("torch.")
    if name not in ("uint16", "uint32", "uint64"):
        raise ValueError(f"a tensor has the dtype {name[:40]}, which NumPy lacks")
    return _tensor(*arguments[:6], *arguments[7:], dtype=name)


BUILDERS: dict[str, Callable[..., Any]] = {
    "_rebuild_tensor": _tensor,
    "_rebuild_tensor_v2": _tensor,
    "_rebuild_tensor_v3": _typed_tensor,
    "_rebuild_parameter": lambda tensor, *_: tensor,
    "_rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "_rebuild_from_type_v2": lambda build, kind, arguments, state: build(*arguments),
}
