"""One way to look into a message, whether `rosbags`, protobuf or JSON decoded it."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from epistore.schemas.errors import DataError

_SECONDS = ("sec", "secs", "seconds")
_NANOSECONDS = ("nanosec", "nsec", "nsecs", "nanos")


def member(message: Any, name: str) -> Any:
    """None if the message has no such member."""
    if isinstance(message, dict):
        return message.get(name)
    return getattr(message, name, None)


def required(message: Any, name: str) -> Any:
    value = member(message, name)
    if value is None:
        raise DataError(f"a message has no '{name}', which its type requires.", "Leave the topic out.")
    return value


def is_set(message: Any, name: str) -> bool:
    """Protobuf gives a zero for an optional member that was left out."""
    if hasattr(message, "DESCRIPTOR"):
        declared = message.DESCRIPTOR.fields_by_name.get(name)
        return declared is not None and (not declared.has_presence or message.HasField(name))
    return member(message, name) is not None


def member_names(value: Any) -> Sequence[str] | None:
    """In the order of the definition. None for a number, a text or a list."""
    if isinstance(value, dict):
        return list(value)
    kind: type = type(value)
    return _declared_names(kind)


@cache
def _declared_names(kind: Any) -> tuple[str, ...] | None:
    if hasattr(kind, "DESCRIPTOR"):
        return tuple(field.name for field in kind.DESCRIPTOR.fields)
    if not dataclasses.is_dataclass(kind):
        return None
    # rosbags lists a definition's constants too, and only those have defaults.
    names = (field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING)
    return tuple(name for name in names if name != "structure_needs_at_least_one_member")


def is_list(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping):
        return False
    return isinstance(value, np.ndarray | Sequence)


def is_time(names: Sequence[str]) -> bool:
    """Whether these are the members of a time or a duration."""
    return len(names) == 2 and any(n in _SECONDS for n in names) and any(n in _NANOSECONDS for n in names)


def nanoseconds(time: Any) -> int | None:
    """A time or a duration, under the names of ROS 1, ROS 2, Foxglove or protobuf. None for anything else."""
    seconds, rest = _first_whole(time, _SECONDS), _first_whole(time, _NANOSECONDS)
    if seconds is None and rest is None:
        return None
    return (seconds or 0) * 10**9 + (rest or 0)


def _first_whole(time: Any, names: Sequence[str]) -> int | None:
    for name in names:
        if isinstance(value := member(time, name), int):
            return value
    return None


def stamp_of(message: Any) -> int | None:
    """When the publisher says that it made a message, in nanoseconds. None if it has no stamp, or zero."""
    return nanoseconds(_stamp(message)) or None


def stamps_of(alike: Any, count: int) -> list[int | None]:
    """`stamp_of` for each of the messages that `alike` stands for."""
    time, stamps = _stamp(alike), np.zeros(count, object)  # as Python's integers, which cannot overflow
    for names, unit in ((_SECONDS, 10**9), (_NANOSECONDS, 1)):
        for values in (member(time, name) for name in names):
            if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biu":
                stamps += values.astype(object) * unit
                break
    return [stamp or None for stamp in stamps.tolist()]


def _stamp(message: Any) -> Any:
    if (header := member(message, "header")) is not None:
        return member(header, "stamp")
    for name in ("timestamp", "stamp"):
        if (time := member(message, name)) is not None:
            return time
    transforms = member(message, "transforms")
    return _stamp(transforms[0]) if is_list(transforms) and len(transforms) else None
