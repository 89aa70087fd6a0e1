"""Absolute actions between axis-angle or quaternions and the 6D rotation form."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array

QuaternionOrder = Literal["xyzw", "wxyz"]
QUATERNION_ARMS = (7, 8)  # the widths of an arm without and with a gripper


def to_rotation_6d(actions: ArrayLike, quaternion_order: QuaternionOrder | None = None) -> Array:
    """Rewrites the rotation of absolute actions as the first two rows of its matrix.

    Args:
        actions: [..., 7] or, for two arms, [..., 14]. An arm has position, axis-angle and gripper.
        quaternion_order: "xyzw" or "wxyz" if an arm has position, a quaternion and perhaps a gripper
            instead, so that the width is 7, 8, 14 or 16. Quaternions are scaled to length 1 first.

    Returns:
        [..., 10] or [..., 20], or without grippers 9 or 18, in the same float dtype. Integers become float64.

    Example:
        >>> to_rotation_6d([1, 2, 3, 0, 0, 0, -1]).tolist()
        [1.0, 2.0, 3.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, -1.0]
    """
    if quaternion_order is not None:
        arms, dtype = _split_arms(actions, QUATERNION_ARMS)
        quaternion = np.roll(_unit(arms[..., 3:7]), -_place_of_w(quaternion_order), -1)
        w, x, y, z = np.moveaxis(quaternion, -1, 0)
        first = [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)]
        second = [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)]
        return _join_arms(arms, np.stack(first + second, -1), 7, dtype)
    arms, dtype = _split_arms(actions, (7,))
    x, y, z = np.moveaxis(arms[..., 3:6], -1, 0)
    with np.errstate(invalid="ignore"):
        angle = np.sqrt(x * x + y * y + z * z)
        # Rodrigues' formula through sinc, which needs no special case at angle 0.
        c, s, v = np.cos(angle), np.sinc(angle / np.pi), 0.5 * np.sinc(angle / (2 * np.pi)) ** 2
        first = [c + v * x * x, v * x * y - s * z, v * x * z + s * y]
        second = [v * x * y + s * z, c + v * y * y, v * y * z - s * x]
    return _join_arms(arms, np.stack(first + second, -1), 6, dtype)


def from_rotation_6d(actions: ArrayLike, quaternion_order: QuaternionOrder | None = None) -> Array:
    """The inverse of `to_rotation_6d`. The two rows are made orthonormal first, as a policy's never are.

    Args:
        actions: [..., 10] or, for two arms, [..., 20]. An arm has position, six numbers and gripper.
        quaternion_order: "xyzw" or "wxyz" to get quaternions. The grippers may then be absent.

    Returns:
        [..., 7] or [..., 14], in the same float dtype, with angles in 0 ... pi. A quaternion is one
        column wider, and its w is not negative.
    """
    arms, dtype = _split_arms(actions, (10,) if quaternion_order is None else (9, 10))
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
    if quaternion_order is not None:
        return _join_arms(arms, np.roll(quaternion, _place_of_w(quaternion_order), -1), 9, dtype)
    half = np.arctan2(np.linalg.norm(quaternion[..., 1:], axis=-1, keepdims=True), quaternion[..., :1])
    return _join_arms(arms, 2 * quaternion[..., 1:] / np.sinc(half / np.pi), 9, dtype)


def has_quaternions(actions: Array) -> bool:
    """Whether, in nine of ten rows, the four numbers after an arm's position have length 1."""
    arms, _ = _split_arms(actions, QUATERNION_ARMS)
    for arm in np.moveaxis(arms[..., 3:7], 1, 0):
        rows = arm[np.isfinite(arm).all(1) & arm.any(1)].clip(-2, 2)
        if not len(rows):
            continue
        error = np.quantile(np.abs((rows**2).sum(1) - 1), 0.9)
        # A small axis-angle rotation beside a gripper at 1 is close too, but off by its own square.
        turn = np.quantile((rows[:, :3] ** 2).sum(1), 0.9)
        if error < min(0.02, turn / 10):
            return True
    return False


def _place_of_w(order: str) -> int:
    if order not in ("xyzw", "wxyz"):
        raise UsageError(f"quaternion_order cannot be '{order}'.", "Choose xyzw or wxyz.")
    return order.index("w")


def _unit(vectors: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _split_arms(actions: ArrayLike, arm_widths: tuple[int, ...]) -> tuple[Array, str]:
    values = np.asarray(actions)
    arm_of = {arms * width: width for arms in (1, 2) for width in arm_widths}
    if values.ndim == 0 or values.shape[-1] not in arm_of:
        raise UsageError(
            f"expected actions of width {' or '.join(map(str, arm_of))} (position, rotation and gripper "
            f"for one or two arms), but their shape is {values.shape}."
        )
    width = arm_of[values.shape[-1]]
    arms = values.astype(np.float64).reshape(*values.shape[:-1], values.shape[-1] // width, width)
    return arms, values.dtype.name if values.dtype.kind == "f" else "float64"


def _join_arms(arms: Array, rotation: Array, gripper: int, dtype: str) -> Array:
    """`gripper` is the column after the old rotation."""
    joined = np.concatenate([arms[..., :3], rotation, arms[..., gripper:]], -1)
    return joined.reshape(*joined.shape[:-2], joined.shape[-2] * joined.shape[-1]).astype(dtype)
