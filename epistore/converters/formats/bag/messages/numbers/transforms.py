"""The pose of one frame, composed along the chain of transforms that leads to it."""

from array import array
from typing import Any

import numpy as np

from epistore.converters.formats.bag.messages.access import member, required, stamp_of
from epistore.converters.formats.bag.messages.numbers.series import Series, unknown_path
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.wording import listing

_COLUMNS = (*(f"position.{axis}" for axis in "xyz"), *(f"orientation.{axis}" for axis in "xyzw"))
_TIMELESS = -(2**63)
_IDENTITY = np.array([0, 0, 0, 0, 0, 0, 1.0])


class _Link:
    """A frame's poses in its parent: a position and a quaternion each."""

    def __init__(self) -> None:
        self.parents: set[str] = set()
        self.times, self.poses = array("q"), array("d")

    def held(self, times: Ints) -> tuple[Ints, Array]:
        """The newest time and pose at or before each of `times`."""
        own = np.array(self.times, np.int64)
        order = own.argsort(kind="stable")
        rows = order[own[order].searchsorted(times, "right") - 1]
        return own[rows], np.array(self.poses).reshape(-1, 7)[rows]


class TransformReader:
    """The path `tool` gives that frame in the root of its tree, and `base.tool` gives it in `base`.

    The messages of `/tf_static` go to `add_static`.
    """

    def __init__(self, path: str, by_header: bool) -> None:
        self._path, self._by_header = path, by_header
        self._links: dict[str, _Link] = {}

    def add(self, time: int, message: Any) -> None:
        for transform in _transforms(message):
            self._add((stamp_of(transform) or time) if self._by_header else time, transform)

    def add_static(self, message: Any) -> None:
        for transform in _transforms(message):
            self._add(_TIMELESS, transform)

    def _add(self, time: int, transform: Any) -> None:
        header = member(transform, "header")
        parent = required(transform, "parent_frame_id") if header is None else required(header, "frame_id")
        pose = transform if header is None else required(transform, "transform")
        numbers = [required(required(pose, "translation"), axis) for axis in "xyz"]
        numbers += [required(required(pose, "rotation"), axis) for axis in "xyzw"]
        link = self._links.setdefault(required(transform, "child_frame_id").lstrip("/"), _Link())
        link.parents.add(parent.lstrip("/"))
        link.times.append(time)
        link.poses.extend(numbers)

    def finish(self) -> Series:
        if not self._links:
            return Series(np.empty(0, np.int64), np.empty((0, 7)), _COLUMNS, (3,))
        base, frame = self._frames()
        down, up = self._ancestry(frame), self._ancestry(base) if base else []
        base = base or down[-1]
        if up and up[-1] != down[-1]:
            raise DataError(f"no transforms connect '{base}' with '{frame}'.", "Name two frames of one tree.")
        shared = set(down) & set(up or [base])
        down, up = ([name for name in chain if name not in shared] for chain in (down, up))
        times = self._times(down + up)
        poses = self._composed(down, times)
        if up:
            poses = _compose(_inverse(self._composed(up, times)), poses)
        held = [self._links[name].held(times)[0] for name in down + up]
        longest = max(int((times - own)[own != _TIMELESS].max(initial=0)) for own in held)
        return Series(times, poses, _COLUMNS, (3,), (f"is the pose of '{frame}' in '{base}'.",), longest)

    def _frames(self) -> tuple[str, str]:
        """The base, which may be empty, and the frame."""
        known = list(
            dict.fromkeys([*self._links, *(p for link in self._links.values() for p in link.parents)])
        )
        if not self._path:
            if len(self._links) == 1:
                return "", known[0]
            remedy = "Name one, as in --map /tf.FRAME=FIELD, or --map /tf.BASE.FRAME=FIELD."
            raise UsageError(f"the topic has several frames: {listing(known)}.", remedy)
        base, _, frame = ("", "", self._path) if self._path in known else self._path.rpartition(".")
        for name in filter(None, (base, frame)):
            if name not in known:
                raise unknown_path(name, known)
        return base, frame

    def _ancestry(self, frame: str) -> list[str]:
        """A frame, its parent, and so on up to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) is not None:
            parent, *others = sorted(link.parents)
            if others or parent in chain:
                cause = f"the frames are no tree: '{chain[-1]}' is a child of {listing([parent, *others])}."
                raise DataError(cause, "Take the pose from another topic.")
            chain.append(parent)
        return chain

    def _times(self, frames: list[str]) -> Ints:
        """Each time at which a link moves, from when all of them are known."""
        moving = [np.array(self._links[name].times, np.int64) for name in frames]
        times = np.unique(np.concatenate([np.empty(0, np.int64), *moving]))
        times = times[times != _TIMELESS]
        if not len(times):
            raise DataError(f"the frame '{self._path}' never moves.", "Name a frame that does.")
        all_known = int(max(own.min() for own in moving))
        return np.asarray(times[times >= all_known], np.int64)

    def _composed(self, chain: list[str], times: Ints) -> Array:
        poses = np.tile(_IDENTITY, (len(times), 1))
        for name in chain:
            poses = _compose(self._links[name].held(times)[1], poses)
        return poses


def _transforms(message: Any) -> Any:
    several = member(message, "transforms")
    return [message] if several is None else several


def _rotated(quaternions: Array, vectors: Array) -> Array:
    axis, w = quaternions[:, :3], quaternions[:, 3:]
    return np.asarray(vectors + 2 * np.cross(axis, np.cross(axis, vectors) + w * vectors))


def _compose(outer: Array, inner: Array) -> Array:
    position = outer[:, :3] + _rotated(outer[:, 3:], inner[:, :3])
    a, a_w, b, b_w = outer[:, 3:6], outer[:, 6:], inner[:, 3:6], inner[:, 6:]
    w = a_w * b_w - (a * b).sum(axis=1, keepdims=True)
    return np.hstack([position, a_w * b + b_w * a + np.cross(a, b), w])


def _inverse(poses: Array) -> Array:
    conjugates = poses[:, 3:] * [-1, -1, -1, 1]
    return np.hstack([-_rotated(conjugates, poses[:, :3]), conjugates])
