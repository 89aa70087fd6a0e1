"""The few operations that NumPy, torch and JAX spell differently.

Neither torch nor JAX is imported here: whoever passes one of their arrays has imported it.
"""

import sys
from numbers import Real
from typing import Any

import numpy as np

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array


class NumPy:
    """Arithmetic is done in the widest float at hand, and the result given in the caller's."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def working(self, values: Any, like: Any) -> Any:
        """`values` in the dtype of the arithmetic, on the device of `like`."""
        return np.asarray(values, np.float64)

    def result(self, values: Any, like: Any) -> Any:
        """`values` in the dtype of `like` if that is a float, and otherwise as float32."""
        is_float = self.module.issubdtype(like.dtype, self.module.floating)
        return values.astype(like.dtype if is_float else np.float32)

    def to_numpy(self, values: Any) -> Array:
        return np.asarray(values, np.float64)

    def padded(self, values: Any, width: int) -> Any:
        zeros = self.working(np.zeros((*values.shape[:-1], width - values.shape[-1])), values)
        return self.module.concatenate([values, zeros], -1)

    def add_at(self, values: Any, dimensions: list[int], addend: Any) -> Any:
        """Adds to some dimensions of the last axis. It may overwrite `values`."""
        values[..., dimensions] += addend
        return values


class Torch(NumPy):
    def working(self, values: Any, like: Any) -> Any:
        torch = self.module
        dtype = torch.float32 if like.device.type == "mps" else torch.float64  # MPS has no float64
        if isinstance(values, torch.Tensor):
            return values.to(like.device, dtype)
        return torch.tensor(values, dtype=dtype, device=like.device)

    def result(self, values: Any, like: Any) -> Any:
        return values.to(like.dtype if like.is_floating_point() else self.module.float32)

    def to_numpy(self, values: Any) -> Array:
        return np.asarray(values.detach().cpu().double())


class Jax(NumPy):
    def working(self, values: Any, like: Any) -> Any:
        return self.module.asarray(values, float)  # float32, unless jax_enable_x64 is set

    def add_at(self, values: Any, dimensions: list[int], addend: Any) -> Any:
        return values.at[..., np.array(dimensions)].add(addend.astype(values.dtype))


def framework_of(values: Any) -> NumPy:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(values, torch.Tensor):
        return Torch(torch)
    if jax and isinstance(values, jax.Array):  # so is a tracer under jax.jit
        return Jax(jax.numpy)
    return NumPy(np)


def as_numbers(values: Any, what: str) -> Any:
    """A torch or JAX array as it is, and anything else as a NumPy array of numbers."""
    if framework_of(values).module is not np:
        return values
    remedy = "Pass an array, a tensor, or lists of numbers of equal length."
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{what} cannot be read as an array ({error}).", remedy) from None
    if array.dtype == object and all(isinstance(value, Real) for value in array.flat):  # as a row of pandas
        return array.astype(np.float64)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise UsageError(f"{what} must be numbers, but this {type(values).__name__} holds others.", remedy)
    return array
