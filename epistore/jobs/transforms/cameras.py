"""Transforms that change pixels. The cameras that they leave alone keep their encoded frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from epistore.jobs.transforms.base import Mapped
from epistore.prep.frames.images import (
    channels_first,
    fit_frames,
    frame_size,
    is_colour,
    resized_shape,
    turn_frames,
)
from epistore.schemas.errors import unknown_name
from epistore.schemas.fields import Array, Field, next_name, short_name
from epistore.schemas.recipe import matches
from epistore.schemas.source import Origin, Source

_FIT_WORDS = {"stretch": "", "pad": ", padded with black", "crop": ", cropped to its middle"}
_CONVENTION = "macros_image_convention"  # robosuite's: opengl is upside down, and opencv upright


@dataclass(frozen=True)
class Turn:
    """`--rotate` and `--flip`: turns every camera clockwise, and then mirrors it."""

    degrees: int
    flip: str | None

    def __call__(self, source: Source) -> Source:
        changed = [self._turned(field) for field in source.fields.values() if field.kind == "image"]
        result = Mapped(source, changed, self._turn)
        words = [f"turned clockwise by {self.degrees} degrees"] if self.degrees else []
        if self.flip:
            words.append(f"flipped {self.flip}ly")
        for field in changed:
            if field.role != "next_observation":
                result.account.note(f"{field.name} is {' and '.join(words)}.")
        if not changed:
            flag = "--rotate" if self.degrees else "--flip"
            result.account.note(f"{flag} changes nothing: there are no images.")
        elif self.degrees in (0, 180) and (self.degrees == 180) != (self.flip == "vertical"):
            result.origins = [_other_way_up(origin) for origin in source.origins]
        return result

    def _turned(self, field: Field) -> Field:
        height, width = frame_size(field)
        size = (width, height) if self.degrees in (90, 270) else (height, width)
        return _decoded(field).replace(shape=resized_shape(field, size))

    def _turn(self, frames: Array, field: Field) -> Array:
        return turn_frames(frames, field, self.degrees, self.flip)


def _other_way_up(origin: Origin) -> Origin:
    stated = origin.metadata.get(_CONVENTION)
    if stated not in ("opengl", "opencv"):
        return origin
    other = "opencv" if stated == "opengl" else "opengl"
    return replace(origin, metadata=origin.metadata | {_CONVENTION: other})


@dataclass(frozen=True)
class Resize:
    """`--resize`: gives every camera one height and width, in the way of `--fit`."""

    size: tuple[int, int]
    fit: str = "stretch"

    def __call__(self, source: Source) -> Source:
        cameras = [field for field in source.fields.values() if field.kind == "image"]
        resized = [_decoded(field).replace(shape=resized_shape(field, self.size)) for field in cameras]
        changed = [field for field in resized if field.shape != source.fields[field.name].shape]
        result = Mapped(source, changed, self._resize)
        for field in changed:
            if field.role != "next_observation":
                before = source.fields[field.name].shape
                how = _FIT_WORDS[self.fit]
                result.account.note(f"{field.name} is resized from {before} to {field.shape}{how}.")
        if not cameras:
            result.account.note("--resize changes nothing: there are no images.")
        return result

    def _resize(self, frames: Array, field: Field) -> Array:
        return fit_frames(frames, field, self.size, self.fit)


@dataclass(frozen=True)
class SwapChannels:
    """`--bgr`: swaps the first and third channel of the named colour cameras, or else of all."""

    patterns: tuple[str, ...] = ()

    def __call__(self, source: Source) -> Source:
        cameras = [field for field in source.fields.values() if is_colour(field)]
        changed = [_decoded(field) for field in (self._named(cameras) if self.patterns else cameras)]
        result = Mapped(source, changed, self._swap)
        for field in changed:
            if field.role != "next_observation":
                result.account.note(f"{field.name} has its first and third channel swapped.")
        if not changed:
            result.account.note("--bgr changes nothing: there are no colour images.")
        return result

    def _named(self, cameras: Sequence[Field]) -> list[Field]:
        """A camera's next observation goes with it."""
        names: set[str] = set()
        for pattern in self.patterns:
            found = [f.name for f in cameras if matches(pattern, f.name, short_name(f.name), f.source_name)]
            if not found:
                raise unknown_name("colour camera for --bgr", pattern, [field.name for field in cameras])
            names.update(found, map(next_name, found))
        return [field for field in cameras if field.name in names]

    def _swap(self, frames: Array, field: Field) -> Array:
        return np.ascontiguousarray(np.flip(frames, 1 if channels_first(field) else 3))


def _decoded(field: Field) -> Field:
    """Frames that were lossy remain so, but their bytes can no longer be copied."""
    return field.replace(coding="video") if field.coding else field
