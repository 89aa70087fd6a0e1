"""The kinds of value in a mixture's batch. Each joins what the parts have gathered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from epistore.batches.base import Item
from epistore.prep.frames.images import letterbox_frames
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.store.memory import buffers

Path = tuple[str, ...]  # the keys that lead to a value of a nested batch
SAME_SETTINGS = "Make all parts with the same class, horizons and options."


class Piece(NamedTuple):
    """What one part has gathered, and the rows of the whole batch that it is for."""

    part: str
    rows: Ints
    batch: Item


@dataclass(frozen=True)
class Entry:
    """A value that has the same shape in all parts."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def join(self, pieces: Sequence[Piece], places: Ints) -> Array | list[Any]:
        """`places` has, for each row of the batch, its place in the pieces laid end to end."""
        if not pieces:
            return np.empty((0, *self.shape), self.dtype)
        joined: Array = np.concatenate([_get(piece.batch, self.path) for piece in pieces])
        return joined.take(places, 0)


class Texts(Entry):
    """A list with one object for each item."""

    def join(self, pieces: Sequence[Piece], places: Ints) -> list[Any]:
        joined = [text for piece in pieces for text in _get(piece.batch, self.path)]
        return [joined[place] for place in places.tolist()]


class Padded(Entry):
    """Vectors that are widened with zeros."""

    def join(self, pieces: Sequence[Piece], places: Ints) -> Array:
        whole = np.zeros((len(places), *self.shape), self.dtype)
        for piece in pieces:
            values = np.ascontiguousarray(_get(piece.batch, self.path))
            if width := values.shape[-1]:
                vector = f"V{width * whole.itemsize}"  # copied as one item: NumPy is slow on short loops
                whole[..., :width].view(vector)[piece.rows] = values.view(vector)
        return whole


@dataclass(frozen=True)
class Frames(Entry):
    """A slot for a camera. It is zeros for the parts that have none."""

    sources: Mapping[str, Path]  # by part, as are the cameras
    cameras: Mapping[str, Field]
    size: tuple[int, int] | None

    def join(self, pieces: Sequence[Piece], places: Ints) -> Array:
        whole = buffers.empty((len(places), *self.shape), self.dtype)
        for piece in pieces:
            whole[piece.rows] = self._frames(piece) if piece.part in self.sources else 0
        return whole

    def _frames(self, piece: Piece) -> Array:
        frames: Array = _get(piece.batch, self.sources[piece.part])
        if self.size is None or frames.shape[1:] == self.shape:
            return frames
        camera = self.cameras[piece.part]
        boxed = letterbox_frames(frames.reshape(-1, *camera.shape), camera, self.size)
        return boxed.reshape(len(frames), *self.shape)


def _get(batch: Any, path: Path) -> Any:
    for key in path:
        batch = batch[key]
    return batch


def check_agreement(path: Path, shapes: set[tuple[int, ...]], samples: Mapping[str, Array]) -> None:
    """`shapes` are those that the parts' samples have once they are padded or resized."""
    if len(shapes) > 1 or len({sample.dtype for sample in samples.values()}) > 1:
        details = [f"{name}: {own.dtype} {list(own.shape[1:])}" for name, own in samples.items()]
        raise UsageError(f"the parts disagree on {'/'.join(path)}.", SAME_SETTINGS, details=details)
