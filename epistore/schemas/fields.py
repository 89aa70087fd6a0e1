"""A field: one named array along the time axis."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Kind = Literal["array", "image", "text"]
Coding = Literal["video", "packets", "jpeg"] | None
Role = Literal["observation", "next_observation", "action", "reward", "done", "return", "token", "other"]

TEXT = "str"  # the dtype of text, which is read as an object array of str
NUMERIC_DTYPES = frozenset(
    {"bool", "float16", "float32", "float64"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}
)
_ROLES: dict[str, Role] = {"action": "action", "reward": "reward", "done": "done", "rtg": "return"}
_CHANNELS = (1, 3, 4)


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """One named array along the time axis. `Field.of` works out the role and the kind.

    Attributes:
        name: Such as `action` or `obs/wrist`.
        dtype: A NumPy dtype's name, or `str` for text.
        shape: The shape of one step.
        role: What it means to a learner, such as `observation`, `action` or `reward`.
        kind: `array`, `image` or `text`.
        columns: A name for each dimension, if the source has them.
        source_name: The source's own name for the field, where that differs.
        coding: The lossy form in which the source holds an image, if any. `jpeg` bytes and the `packets`
            of a video can be kept as they are, and `video` stands for all that has to be encoded again.
        labels: The texts that its values number, if it has such.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]
    role: Role
    kind: Kind
    columns: tuple[str, ...] | None = None
    source_name: str | None = None
    coding: Coding = None
    labels: tuple[str | None, ...] = ()

    @classmethod
    def of(
        cls,
        name: str,
        dtype: str,
        shape: tuple[int, ...],
        *,
        columns: tuple[str, ...] | None = None,
        source_name: str | None = None,
    ) -> "Field":
        """A field whose role follows from its name, and its kind from its dtype and shape.

        Args:
            name: `obs/x` is an observation; `action`, `reward` and `done` are what they say.
            dtype: A NumPy dtype's name, or `str` for text.
            shape: The shape of one step.
            columns: A name for each dimension.
            source_name: The source's own name for the field.
        """
        if source_name == name:
            source_name = None
        return cls(name, dtype, shape, role_of(name), kind_of(name, dtype, shape), columns, source_name)

    @property
    def width(self) -> int:
        """Values in one step."""
        return math.prod(self.shape)

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        """The dtype of the arrays that are read, which for text is `object`."""
        return np.dtype(object if self.dtype == TEXT else self.dtype)

    @property
    def row_bytes(self) -> int:
        """Bytes of one decoded step; for text, an allowance to plan with."""
        return self.width * (256 if self.dtype == TEXT else self.numpy_dtype.itemsize)

    def empty(self, rows: int) -> Array:
        """An array for `rows` steps, with nothing in it yet.

        Args:
            rows: The length of its first axis.
        """
        return np.empty((rows, *self.shape), self.numpy_dtype)

    def concatenate(self, blocks: list[Array]) -> Array:
        """Blocks of this field's rows as one array, which is empty if there are none.

        Args:
            blocks: Arrays in the order of their rows. A single one is returned without a copy.
        """
        return blocks[0] if len(blocks) == 1 else np.concatenate([self.empty(0), *blocks])

    def replace(self, **changes: Any) -> "Field":
        """A copy with some attributes changed.

        Args:
            **changes: New values, by attribute.
        """
        return msgspec.structs.replace(self, **changes)


def role_of(name: str) -> Role:
    if name.startswith("obs/"):
        return "observation"
    if name.startswith("next_obs/"):
        return "next_observation"
    return _ROLES.get(name, "other")


def kind_of(name: str, dtype: str, shape: tuple[int, ...]) -> Kind:
    if dtype == TEXT:
        return "text"
    if name == "action" or 0 in shape:
        return "array"
    if len(shape) == 3:
        channels_last = shape[2] in _CHANNELS and (dtype == "uint8" or min(shape[:2]) >= 16)
        channels_first = shape[0] in _CHANNELS and min(shape[1:]) >= 16
        return "image" if channels_last or channels_first else "array"
    if len(shape) == 2 and min(shape) >= 16 and (dtype in ("uint8", "uint16") or "depth" in name.lower()):
        return "image"
    return "array"


def camera_fields(fields: Mapping[str, Field]) -> list[Field]:
    """The images, without those that only repeat a camera as its next observation."""
    return [field for field in fields.values() if field.kind == "image" and field.role != "next_observation"]


def without_returns(fields: Mapping[str, Field]) -> dict[str, Field]:
    """The fields without `rtg`, if there are rewards from which it is computed."""
    return {name: field for name, field in fields.items() if name != "rtg" or "reward" not in fields}


def next_name(name: str) -> str:
    """`obs/x` gives `next_obs/x`."""
    return f"next_{name}"


def short_name(name: str) -> str:
    """The key that datasets use: `obs/x` gives `x`."""
    return name.removeprefix("obs/")
