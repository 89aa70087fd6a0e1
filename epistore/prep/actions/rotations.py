"""Absolute actions between axis-angle and the 6D rotation form."""

import numpy as np
from numpy.typing import ArrayLike

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array


def to_rotation_6d(actions: ArrayLike) -> Array:
    """Rewrites the axis-angle rotation of absolute actions as the first two rows of its matrix.

    Args:
        actions: [..., 7] or, for two arms, [..., 14]. An arm has position, axis-angle and gripper.

    Returns:
        [..., 10] or [..., 20], in the same float dtype. Integers become float64.

    Example:
        >>> to_rotation_6d([1, 2, 3, 0, 0, 0, -1]).tolist()
        [1.0, 2.0, 3.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, -1.0]
    """
    arms, dtype = _split_arms(actions, 7)
    x, y, z = np.moveaxis(arms[..., 3:6], -1, 0)
    with np.errstate(invalid="ignore"):
        angle = np.sqrt(x * x + y * y + z * z)
        # Rodrigues' formula through sinc, which needs no special case at angle 0.
        c, s, v = np.cos(angle), np.sinc(angle / np.pi), 0.5 * np.sinc(angle / (2 * np.pi)) ** 2
        first = [c + v * x * x, v * x * y - s * z, v * x * z + s * y]
        second = [v * x * y + s * z, c + v * y * y, v * y * z - s * x]
    return _join_arms(arms, np.stack(first + second, -1), dtype)


def from_rotation_6d(actions: ArrayLike) -> Array:
    """The inverse of `to_rotation_6d`. The two rows are made orthonormal first, as a policy's never are.

    Args:
        actions: [..., 10] or, for two arms, [..., 20]. An arm has position, six numbers and gripper.

    Returns:
        [..., 7] or [..., 14], in the same float dtype, with angles in 0 ... pi.
    """
    arms, dtype = _split_arms(actions, 10)
    first = _unit(arms[..., 3:6])
    second = _unit(arms[..., 6:9] - first * (first * arms[..., 6:9]).sum(-1, keepdims=True))
    (a, b, c), (d, e, f), (g, h, i) = (
        np.moveaxis(row, -1, 0) for row in (first, second, np.cross(first, second))
    )
    # Each row is the quaternion (w, x, y, z) times four of one of its parts. The row with the largest
    # diagonal entry is well conditioned at every angle, 180 degrees included.
    rows = [
        [1 + a + e + i, h - f, c - g, d - b],
        [h - f, 1 + a - e - i, b + d, c + g],
        [c - g, b + d, 1 - a + e - i, f + h],
        [d - b, c + g, f + h, 1 - a - e + i],
    ]
    table = np.stack([np.stack(row, -1) for row in rows], -2)
    best = np.diagonal(table, axis1=-2, axis2=-1).argmax(-1)
    quaternion = _unit(np.take_along_axis(table, best[..., None, None], -2)[..., 0, :])
    quaternion *= np.where(quaternion[..., :1] < 0, -1, 1)
    half = np.arctan2(np.linalg.norm(quaternion[..., 1:], axis=-1, keepdims=True), quaternion[..., :1])
    return _join_arms(arms, 2 * quaternion[..., 1:] / np.sinc(half / np.pi), dtype)


def _unit(vectors: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _split_arms(actions: ArrayLike, width: int) -> tuple[Array, str]:
    values = np.asarray(actions)
    if values.ndim == 0 or values.shape[-1] not in (width, 2 * width):
        raise UsageError(
            f"expected actions of width {width} or {2 * width} (position, rotation and gripper "
            f"for one or two arms), but their shape is {values.shape}."
        )
    arms = values.astype(np.float64).reshape(*values.shape[:-1], values.shape[-1] // width, width)
    return arms, values.dtype.name if values.dtype.kind == "f" else "float64"


def _join_arms(arms: Array, rotation: Array, dtype: str) -> Array:
    joined = np.concatenate([arms[..., :3], rotation, arms[..., -1:]], -1)
    return joined.reshape(*joined.shape[:-2], joined.shape[-2] * joined.shape[-1]).astype(dtype)
