"""Resizing, turning and mirroring frames."""

import re

import numpy as np

from epistore.schemas.fields import Array, Field, Ints

_MEASUREMENT = re.compile(r"depth|(?<![a-z])(seg|mask)", re.IGNORECASE)


def channels_first(field: Field) -> bool:
    return len(field.shape) == 3 and field.shape[2] not in (1, 3, 4)


def is_picture(field: Field) -> bool:
    """Whether pixels may be blended. Depths and segment labels may not: that would invent values."""
    return field.dtype == "uint8" and not _MEASUREMENT.search(field.name)


def is_colour(field: Field) -> bool:
    channels = field.shape[0 if channels_first(field) else -1] if len(field.shape) == 3 else 1
    return field.kind == "image" and channels == 3 and not _MEASUREMENT.search(field.name)


def frame_size(field: Field) -> tuple[int, int]:
    height, width = field.shape[1:] if channels_first(field) else field.shape[:2]
    return height, width


def resized_shape(field: Field, size: tuple[int, int]) -> tuple[int, ...]:
    return (field.shape[0], *size) if channels_first(field) else (*size, *field.shape[2:])


def resize_frames(frames: Array, field: Field, size: tuple[int, int]) -> Array:
    """Frames of `field` at `size` (height, width): antialiased bilinear for pictures, else nearest."""
    if channels_first(field):
        moved = _resize(np.moveaxis(frames, 1, -1), size, is_picture(field))
        return np.ascontiguousarray(np.moveaxis(moved, -1, 1))
    return _resize(frames, size, is_picture(field))


def letterbox_frames(frames: Array, field: Field, size: tuple[int, int]) -> Array:
    """Frames as large as fits in `size` at their own proportions, centred on black."""
    old = frame_size(field)
    scale = min(size[0] / old[0], size[1] / old[1])
    height, width = (max(1, round(side * scale)) for side in old)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    boxed = np.zeros((len(frames), *resized_shape(field, size)), frames.dtype)
    fitted = resize_frames(frames, field, (height, width))
    if channels_first(field):
        boxed[:, :, top : top + height, left : left + width] = fitted
    else:
        boxed[:, top : top + height, left : left + width] = fitted
    return boxed


def crop_frames(frames: Array, field: Field, size: tuple[int, int]) -> Array:
    """The largest middle part of the frames that has the proportions of `size`, at that size."""
    old = frame_size(field)
    scale = min(old[0] / size[0], old[1] / size[1])
    height, width = (max(1, round(side * scale)) for side in size)
    top, left = (old[0] - height) // 2, (old[1] - width) // 2
    rows, columns = slice(top, top + height), slice(left, left + width)
    middle = frames[:, :, rows, columns] if channels_first(field) else frames[:, rows, columns]
    return np.ascontiguousarray(resize_frames(middle, field, size))


def fit_frames(frames: Array, field: Field, size: tuple[int, int], fit: str) -> Array:
    """Frames at `size`, in the way of `--fit`."""
    ways = {"stretch": resize_frames, "pad": letterbox_frames, "crop": crop_frames}
    return ways[fit](frames, field, size)


def turn_frames(frames: Array, field: Field, degrees: int, flip: str | None) -> Array:
    """Frames turned clockwise, and then mirrored: "vertical" exchanges top and bottom."""
    rows, columns = (2, 3) if channels_first(field) else (1, 2)
    turned = np.rot90(frames, -degrees // 90, (rows, columns))
    if flip is not None:
        turned = np.flip(turned, rows if flip == "vertical" else columns)
    return np.ascontiguousarray(turned)


def resize_picture(frame: Array, size: tuple[int, int], fit: str) -> Array:
    picture = Field.of("picture", "uint8", frame.shape)
    return np.asarray(fit_frames(frame[None], picture, size, fit)[0])


def mean_errors(first: Array, second: Array) -> Array:
    """For each of two series of uint8 frames, by how many levels its values differ on average."""
    distances = np.maximum(first, second) - np.minimum(first, second)
    return np.asarray(distances.reshape(len(distances), -1).mean(1))


def _nearest(old: int, new: int) -> Ints:
    """For each new pixel along an axis, the old one under its center."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _resize(frames: Array, size: tuple[int, int], blend: bool) -> Array:
    if frames.shape[1:3] == size:
        return frames
    if not blend:
        rows, columns = _nearest(frames.shape[1], size[0]), _nearest(frames.shape[2], size[1])
        return np.asarray(frames.take(rows, 1).take(columns, 2))
    from PIL import Image

    if frames.ndim == 4 and frames.shape[3] != 3:  # Pillow would take a fourth channel for opacity
        return np.stack([_resize(frames[..., c], size, blend) for c in range(frames.shape[3])], -1)
    result = np.empty((len(frames), *size, *frames.shape[3:]), np.uint8)
    for frame, target in zip(frames, result, strict=True):
        target[...] = Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR)
    return result
