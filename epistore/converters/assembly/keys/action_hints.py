"""Actions that no single name gives away: a row of pressed keys, or the positions that come next."""

from collections.abc import Mapping, Set

Words = Mapping[str, Set[str]]  # of each name

_KEY_SETS = ({"w", "a", "s", "d"}, {"up", "down", "left", "right"})
# Not x and y, which are more often a place.
_KEYS = {*"wasdblrqe", "up", "down", "left", "right", "space", "shift", "start", "select", "jump", "fire"}
_OF_A_KEY = {"btn", "button", "key", "pressed"}

_JOINTS = {"joint", "joints", "q", "j", "qpos"}
_GRIPPER = {"gripper", "grip"}
_POSE = {"x", "y", "z", "roll", "pitch", "yaw", "rx", "ry", "rz", "qx", "qy", "qz", "qw", "pose", "quat"}
_POSE |= {"pos", "position", "positions", "orientation", "ee", "eef", "tcp"}
_MOTION = {"vel", "velocity", "velocities", "qvel", "dq", "qd", "vx", "vy", "vz", "effort", "efforts"}
_MOTION |= {"force", "wrench", "fx", "fy", "fz", "speed", "current", "currents"}


def pressed_keys(columns: Words) -> list[str]:
    """Of some columns of whole numbers, the keys or buttons, if all four directions are among them."""
    keys = [name for name, words in columns.items() if words & _OF_A_KEY or (words and words <= _KEYS)]
    named = {word for name in keys for word in columns[name]}
    return keys if any(directions <= named for directions in _KEY_SETS) else []


def positions(arrays: Words) -> list[str]:
    """The joints, or else the pose, with the gripper, if the arrays tell only how a robot stood and moved."""
    if not all(words & (_JOINTS | _GRIPPER | _POSE | _MOTION) for words in arrays.values()):
        return []
    still = {name: words for name, words in arrays.items() if not words & _MOTION}
    for kind in (_JOINTS, _POSE):
        if any(words & kind - {"x", "y"} for words in still.values()):  # X and Y may be inputs and labels
            return [name for name, words in still.items() if words & (kind | _GRIPPER)]
    return []


def with_other_side(name: str, columns: Words) -> list[str]:
    """A column, and for one such as `right_speed` its twin too, as the wheels of one robot."""
    sides = {"left", "right"}
    if not columns[name] & sides:
        return [name]
    return [
        other for other, words in columns.items() if words & sides and words - sides == columns[name] - sides
    ]
