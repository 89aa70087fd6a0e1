"""The kinds of value in a mixture's batch. Each makes an empty whole, and puts a part's rows into it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from epistore.prep.images import letterbox_frames
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints

Path = tuple[str, ...]  # the keys that lead to a value of a nested batch
SAME_SETTINGS = "Make all parts with the same class, horizons and options."


@dataclass(frozen=True)
class Entry:
    """A value that has the same shape in all parts. `sources` has its path in each part that has it."""

    path: Path
    sources: Mapping[str, Path]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def empty(self, size: int) -> Array:
        return np.empty((size, *self.shape), self.dtype)

    def put(self, whole: Array, rows: Ints, values: Any, part: str) -> None:
        whole[rows] = values


class Texts(Entry):
    """A list with one object for each item."""

    def put(self, whole: Array, rows: Ints, values: Any, part: str) -> None:
        whole[rows] = np.fromiter(values, object, len(rows))


class Padded(Entry):
    """Vectors that are widened with zeros."""

    def empty(self, size: int) -> Array:
        return np.zeros((size, *self.shape), self.dtype)

    def put(self, whole: Array, rows: Ints, values: Any, part: str) -> None:
        width = values.shape[-1]
        if width == self.shape[-1]:
            whole[rows] = values
        elif width:
            vector = f"V{width * whole.itemsize}"  # copied as one item: NumPy is slow on short inner loops
            whole[..., :width].view(vector)[rows] = np.ascontiguousarray(values).view(vector)


@dataclass(frozen=True)
class Frames(Entry):
    """A slot for a camera. It stays zeros for the parts that have none."""

    cameras: Mapping[str, Field]  # by part
    size: tuple[int, int] | None
    has_gaps: bool

    def empty(self, size: int) -> Array:
        allocate = np.zeros if self.has_gaps else np.empty
        return allocate((size, *self.shape), self.dtype)

    def put(self, whole: Array, rows: Ints, values: Any, part: str) -> None:
        if self.size is not None and values.shape[1:] != self.shape:
            camera = self.cameras[part]
            frames = letterbox_frames(values.reshape(-1, *camera.shape), camera, self.size)
            values = frames.reshape(len(rows), *self.shape)
        whole[rows] = values


def check_agreement(path: Path, shapes: set[tuple[int, ...]], samples: Mapping[str, Array]) -> None:
    """`shapes` are those that the parts' samples have once they are padded or resized."""
    if len(shapes) > 1 or len({sample.dtype for sample in samples.values()}) > 1:
        details = [f"{name}: {own.dtype} {list(own.shape[1:])}" for name, own in samples.items()]
        raise UsageError(f"the parts disagree on {'/'.join(path)}.", SAME_SETTINGS, details=details)
