"""Transforms that change pixels. The cameras that they leave alone keep their encoded frames."""

from dataclasses import dataclass

import numpy as np

from epistore.jobs.transforms.base import Mapped
from epistore.prep.images import channels_first, is_colour, resize_frames, resized_shape
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source


@dataclass(frozen=True)
class Resize:
    """`--resize`: gives every camera one height and width."""

    size: tuple[int, int]

    def __call__(self, source: Source) -> Source:
        cameras = [field for field in source.fields.values() if field.kind == "image"]
        resized = [_decoded(field).replace(shape=resized_shape(field, self.size)) for field in cameras]
        changed = [field for field in resized if field.shape != source.fields[field.name].shape]
        result = Mapped(source, changed, self._resize)
        for field in changed:
            if field.role != "next_observation":
                before = source.fields[field.name].shape
                result.account.note(f"{field.name} is resized from {before} to {field.shape}.")
        if not cameras:
            result.account.note("--resize changes nothing: there are no images.")
        return result

    def _resize(self, frames: Array, field: Field) -> Array:
        return resize_frames(frames, field, self.size)


@dataclass(frozen=True)
class SwapChannels:
    """`--bgr`: swaps the first and third channel of every colour camera."""

    def __call__(self, source: Source) -> Source:
        changed = [_decoded(field) for field in source.fields.values() if is_colour(field)]
        result = Mapped(source, changed, self._swap)
        for field in changed:
            if field.role != "next_observation":
                result.account.note(f"{field.name} has its first and third channel swapped.")
        if not changed:
            result.account.note("--bgr changes nothing: there are no colour images.")
        return result

    def _swap(self, frames: Array, field: Field) -> Array:
        return np.ascontiguousarray(np.flip(frames, 1 if channels_first(field) else 3))


def _decoded(field: Field) -> Field:
    """Frames that were lossy remain so, but their bytes can no longer be copied."""
    return field.replace(coding="video") if field.coding else field
