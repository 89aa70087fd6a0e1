"""Which camera of each part fills each slot of a mixture, and at what size."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epistore.batches.mixture.entries import Entry, Frames, Path, check_agreement
from epistore.batches.mixture.parts import Part
from epistore.prep.frames.images import channels_first, resized_shape
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Array, Field, short_name
from epistore.schemas.windows import whole_number
from epistore.schemas.wording import listing

Cameras = Mapping[str, Field]  # by the names that they have in an item
Slots = dict[str, dict[str, str]]  # for each slot, the camera of each part that fills it
Size = tuple[int, int]
CAMERA_KEYS = ("images", "next_images", "goal_images", "frames")
_ONLY_CAMERA = "frames"  # a gamepad's item has its frames bare, and not by name


def plan_cameras(
    parts: Sequence[Part], wanted: Any, image_size: Any
) -> tuple[list[Entry], dict[Path, Array]]:
    """The entries for all slots, and `image_masks` with a row for each part."""
    size = _checked_size(image_size)
    cameras = {part.name: _cameras_of(part) for part in parts}
    if not any(cameras.values()):
        if wanted or size:
            remedy = "Check the parts' image_keys, and make them without dict_obs."
            raise UsageError("cameras or image_size is given, but no part has images.", remedy)
        return [], {}
    if wanted is not None and any("frames" in part.sample for part in parts):
        raise UsageError("gamepad datasets have one camera and no slots.", "Choose it with image_key.")
    slots = _fill_slots(wanted, cameras)
    filled = {slot: {part: cameras[part][name] for part, name in own.items()} for slot, own in slots.items()}
    for slot, fields in filled.items():
        _check_sizes(slot, fields, size)

    entries: list[Entry] = []
    for key in CAMERA_KEYS:
        if not any(key in part.sample for part in parts):
            continue
        made = {s: _frames(key, s, parts, slots[s], filled[s], size) for s in slots if slots[s]}
        for slot in slots:
            like = next(iter(made.values()))
            entries.append(made.get(slot) or replace(like, path=(key, slot), sources={}))
    masks: dict[Path, Array] = {
        ("image_masks", slot): np.array([part.name in own for part in parts]) for slot, own in slots.items()
    }
    return entries, masks


def _cameras_of(part: Part) -> Cameras:
    """With the shapes that an item has, which a transform may have changed."""
    stored = {short_name(field.name): field for field in part.data._cameras}
    images = part.sample.get("images", {})
    if not isinstance(images, dict):
        images, stored = {_ONLY_CAMERA: images}, {_ONLY_CAMERA: part.data._cameras[0]}
    cameras = {}
    for name, frames in images.items():
        axes = len(stored[name].shape) if name in stored else 3
        cameras[name] = Field(name, frames.dtype.name, frames.shape[-axes:], "observation", "image")
    return cameras


def _frames(
    key: str, slot: str, parts: Sequence[Part], names: Mapping[str, str], fields: Cameras, size: Size | None
) -> Frames:
    sources: dict[str, Path] = {}
    samples, shapes, path = {}, set(), (key, slot)
    for part in parts:
        if part.name in names:
            field, frames = fields[part.name], part.sample[key]
            if isinstance(frames, dict):
                sources[part.name], frames = (key, names[part.name]), frames[names[part.name]]
            else:
                sources[part.name] = (key,)
            frame = field.shape if size is None else resized_shape(field, size)
            samples[part.name] = frames
            shapes.add((*frames.shape[1 : -len(frame)], *frame))
    check_agreement(path, shapes, samples)
    target = path if (key,) not in sources.values() else (key,)
    dtype = next(iter(samples.values())).dtype
    return Frames(target, shapes.pop(), dtype, sources, fields, size)


def _checked_size(image_size: Any) -> Size | None:
    if image_size is None:
        return None
    sides = image_size if isinstance(image_size, tuple | list) else (image_size, image_size)
    if len(sides) != 2:
        raise UsageError(f"image_size must be a number or (height, width), but is {image_size!r}.")
    return whole_number("image_size", sides[0]), whole_number("image_size", sides[1])


def _fill_slots(wanted: Any, cameras: Mapping[str, Cameras]) -> Slots:
    """`cameras` are those of each part. With nothing `wanted`, every camera's name is a slot."""
    known = list(dict.fromkeys(name for own in cameras.values() for name in own))
    choices = {name: [name] for name in known} if wanted is None else _checked_choices(wanted)
    slots: Slots = {}
    for slot, names in choices.items():
        found = {part: [name for name in names if name in own] for part, own in cameras.items()}
        slots[slot] = {part: own[0] for part, own in found.items() if own}
    empty = [slot for slot, filled in slots.items() if not filled]
    if empty:
        cause = f"no part has a camera for {listing(empty)}. The parts' cameras are {listing(known)}."
        if len(empty) == len(slots):
            raise UsageError(cause, "Name those in cameras.")
        warnings.warn(f"Always zeros, and masked: {cause}", EpistoreWarning, stacklevel=5)
    return slots


def _check_sizes(slot: str, fields: Mapping[str, Field], size: Size | None) -> None:
    """Raises unless the cameras of one slot, given by part, have one shape once they are at `size`."""
    if len({field.shape if size is None else resized_shape(field, size) for field in fields.values()}) < 2:
        return
    details = [f"{part}: {field.name} is {list(field.shape)}" for part, field in fields.items()]
    if len({(resized_shape(field, (1, 1)), channels_first(field)) for field in fields.values()}) > 1:
        cause = f"the cameras of the slot '{slot}' have different channels."
        raise UsageError(cause, "Give them slots of their own with cameras.", details=details)
    cause = f"the cameras of the slot '{slot}' have different sizes."
    raise UsageError(cause, "Pass image_size=(height, width), which letterboxes them.", details=details)


def _checked_choices(wanted: Any) -> dict[str, Sequence[str]]:
    if isinstance(wanted, Mapping):
        choices = {slot: [names] if isinstance(names, str) else names for slot, names in wanted.items()}
        if all(isinstance(slot, str) and _are_names(names) for slot, names in choices.items()):
            return choices
    remedy = 'Pass a dict such as {"base": ["cam_high", "ego_view"]}.'
    raise UsageError(f"cameras must give the cameras' names for each slot, but is {wanted!r}.", remedy)


def _are_names(names: Any) -> bool:
    return isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
