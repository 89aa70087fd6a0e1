"""Joints, which each message names anew: their order and their number may change from one to the next."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.formats.bag.messages.access import is_set, member, nanoseconds, required
from epistore.converters.formats.bag.messages.numbers.series import Series, unknown_path
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.limits import MAX_FIELDS
from epistore.schemas.wording import counted, listing

# What a JointState calls each quantity, and what the point of a trajectory does.
_QUANTITIES = {
    "position": "positions",
    "velocity": "velocities",
    "acceleration": "accelerations",
    "effort": "effort",
}
_SINGULARS = {plural: singular for singular, plural in _QUANTITIES.items()}


class _Reading(NamedTuple):
    time: int
    names: tuple[str, ...]
    values: list[float]


class _JointTable:
    """Readings of some joints each, which become rows of all joints in the order of their first mention."""

    def __init__(self, only: str) -> None:
        self._only = only
        self._times = array("q")
        self._groups: dict[tuple[str, ...], tuple[array[int], array[float]]] = {}  # rows and values, by names

    def add(self, reading: _Reading) -> None:
        if reading.names not in self._groups:
            self._groups[reading.names] = array("q"), array("d")
        rows, values = self._groups[reading.names]
        rows.append(len(self._times))
        values.fromlist(reading.values)
        self._times.append(reading.time)

    def add_many(self, times: list[int], names: tuple[str, ...], values: Array) -> None:
        """Readings of joints that `add` has met, with values as (times, names)."""
        rows, known = self._groups[names]
        rows.extend(range(len(self._times), len(self._times) + len(times)))
        known.frombytes(values.astype(np.float64).tobytes())
        self._times.fromlist(times)

    def finish(self, notes: Sequence[str]) -> Series:
        """A joint that a message lacks keeps its last value, and the rows begin once every joint has one."""
        joints = list(dict.fromkeys(name for names in self._groups for name in names))
        if self._only and joints and self._only not in joints:
            raise unknown_path(self._only, [*_QUANTITIES, *joints])
        if len(joints) > MAX_FIELDS:
            raise DataError(f"the messages name more than {MAX_FIELDS:,} joints.", "Leave the topic out.")
        columns = {name: place for place, name in enumerate(joints)}
        times = np.array(self._times, np.int64)
        values, is_given = np.zeros((len(times), len(joints))), np.zeros((len(times), len(joints)), bool)
        for names, (rows, numbers) in self._groups.items():
            cells = np.ix_(np.array(rows), np.array([columns[name] for name in names], np.int64))
            values[cells], is_given[cells] = np.array(numbers).reshape(-1, len(names)), True
        if self._only and joints:
            kept, joints = np.flatnonzero(is_given[:, columns[self._only]]), [self._only]
            return Series(
                times[kept], values[kept, columns[self._only], None], (self._only,), (), tuple(notes)
            )
        if is_given.all():
            return Series(times, values, tuple(joints), (), tuple(notes))

        order = times.argsort(kind="stable")
        times, values, is_given = times[order], values[order], is_given[order]
        newest = np.maximum.accumulate(np.where(is_given, np.arange(len(times))[:, None], -1))
        first = int((newest >= 0).all(axis=1).argmax())
        times_held, held = times[newest[first:]], np.take_along_axis(values, newest[first:], axis=0)
        partial = [name for name, place in columns.items() if not is_given[:, place].all()]
        note = (
            f"names {listing(partial)} in only some messages. A joint keeps its last value in the others, "
            f"and all joints have one after {(times[first] - times[0]) / 1e9:.3g} s."
        )
        longest = int((times[first:, None] - times_held).max())
        return Series(times[first:], held, tuple(joints), (), (*notes, note), longest)


def _reading(time: int, names: Sequence[Any], values: Any, quantity: str) -> _Reading:
    """Some publishers leave the names out, and then the joints are numbered."""
    joints = tuple(map(str, names if len(names) else range(len(values))))
    if len(joints) != len(values):
        cause = f"a message names {counted(len(joints), 'joint')}, but its {quantity} has {len(values)}."
        raise DataError(cause, "Which value belongs to which joint is unknown, so leave this stream out.")
    if len(set(joints)) < len(joints):
        raise DataError(f"a message names a joint twice: {listing(joints)}.", "Leave the topic out.")
    if isinstance(values, np.ndarray):
        return _Reading(time, joints, values.tolist())
    if not all(value is None or isinstance(value, int | float) for value in values):
        raise DataError(f"a message's {quantity} holds something other than numbers.", "Leave the topic out.")
    return _Reading(time, joints, [np.nan if value is None else value for value in values])


def _parsed(path: str) -> tuple[str, str]:
    """The quantity and the one joint that a path such as `velocity.elbow` names. Either may be empty."""
    first, _, rest = path.removeprefix("points.").partition(".")
    quantity = _SINGULARS.get(first, first)
    return (quantity, rest) if quantity in _QUANTITIES else ("", path)


def _filled(message: Any, name: str) -> Any:
    values = member(message, name)
    return () if values is None else values


def _state(message: Any, quantity: str) -> tuple[Sequence[Any], Any]:
    """The names and values in a JointState of ROS, or in the JointStates of Foxglove."""
    if (joints := member(message, "joints")) is None:
        return _filled(message, "name"), _filled(message, quantity)
    given = [joint for joint in joints if is_set(joint, quantity)]
    return [required(joint, "name") for joint in given], [member(joint, quantity) for joint in given]


def quantities_of(message: Any) -> list[str]:
    """Those that a message of joint states has values for, without any placeholders."""
    placeholders = _placeholders(message)
    return [quantity for quantity in _given(message) if quantity not in placeholders]


def _given(message: Any) -> list[str]:
    return [quantity for quantity in _QUANTITIES if len(_state(message, quantity)[1])]


def _placeholders(message: Any) -> list[str]:
    """For a quantity that they do not measure, ros2_control writes NaN and some drivers a single zero."""
    found = []
    for quantity in _given(message)[1:]:
        names, values = _state(message, quantity)
        is_unknown = all(value is None or value != value for value in values)
        if is_unknown or len(names) not in (0, len(values)):
            found.append(quantity)
    return found


def _lacking(quantity: str) -> DataError:
    remedy = "Name a quantity that the messages have, as in --map /topic.position=FIELD."
    return DataError(f"no message has a value for {quantity or 'any joint'}.", remedy)


class JointReader:
    """With no quantity in the path it takes positions, or else the first quantity that the messages have."""

    def __init__(self, path: str) -> None:
        quantity, joint = _parsed(path)
        self._asked = quantity
        self._candidates = [quantity] if quantity else list(_QUANTITIES)
        self._table = _JointTable(joint)
        self._joint = joint
        self._messages = self._taken = 0
        self._placeholders: list[str] = []
        self._last_names: tuple[str, ...] = ()  # none if the last message gave no reading

    def add(self, time: int, message: Any) -> None:
        if not self._messages and not self._asked:
            self._placeholders = _placeholders(message)
        last_names: tuple[str, ...] = ()
        for place, quantity in enumerate(self._candidates):
            names, values = _state(message, quantity)
            if len(values):
                reading = _reading(time, names, values, quantity)
                if place < len(self._candidates) - 1:  # a quantity that is preferred to the one so far
                    self._candidates = self._candidates[: place + 1]
                    self._table, self._taken = _JointTable(self._joint), 0
                self._table.add(reading)
                self._taken, last_names = self._taken + 1, reading.names
                break
        self._messages, self._last_names = self._messages + 1, last_names

    def add_alike(self, times: list[int], alike: Any) -> None:
        if self._last_names:
            _, values = _state(alike, self._candidates[-1])
            self._table.add_many(times, self._last_names, np.array(values).T)
            self._taken += len(times)
        self._messages += len(times)

    def finish(self) -> Series:
        if self._messages and not self._taken:
            raise _lacking(self._asked)
        quantity, notes = self._candidates[-1], []
        if self._taken and not self._asked and quantity != "position":
            notes.append(f"has no positions, so its {quantity} is taken.")
        if self._placeholders:
            notes.append(f"begins without a number for each joint's {listing(self._placeholders)}: left out.")
        if self._taken < self._messages:
            notes.append(f"has no {quantity} in {counted(self._messages - self._taken, 'message')}.")
        return self._table.finish(notes)


class TrajectoryReader:
    """Each point counts from its message's time plus its `time_from_start`.

    A new trajectory for the same joints replaces the points that were still to come. The first point of
    the old one stays if it is due before that of the new one: teleoperation sends single points faster
    than they are due.
    """

    def __init__(self, path: str) -> None:
        self._quantity, self._joint = _parsed(path)
        self._trajectories: list[tuple[int, list[_Reading]]] = []
        self._empty = 0

    def add(self, time: int, message: Any) -> None:
        names, points = _filled(message, "joint_names"), _filled(message, "points")
        if len(points) and not self._quantity:
            given = (name for name, plural in _QUANTITIES.items() if len(_filled(points[0], plural)))
            self._quantity = next(given, "")
        readings = []
        for point in points if self._quantity else ():
            if len(values := _filled(point, _QUANTITIES[self._quantity])):
                due = time + (nanoseconds(member(point, "time_from_start")) or 0)
                readings.append(_reading(due, names, values, self._quantity))
        if readings:
            self._trajectories.append((time, readings))
        else:
            self._empty += 1

    def finish(self) -> Series:
        if self._empty and not self._trajectories:
            raise _lacking(self._quantity)
        kept: list[list[_Reading]] = []
        successors: dict[frozenset[str], tuple[int, int]] = {}  # when each was sent, and when it is first due
        for sent, readings in sorted(self._trajectories, key=lambda trajectory: trajectory[0])[::-1]:
            first, joints = readings[0], frozenset(readings[0].names)
            next_sent, next_due = successors.get(joints, (2**63, 2**63))
            reached = [first, *(reading for reading in readings[1:] if reading.time < next_sent)]
            kept.append([reading for reading in reached if reading.time < next_due])
            successors[joints] = (sent, min(first.time, next_due))

        table = _JointTable(self._joint)
        points = [reading for readings in reversed(kept) for reading in readings]
        for reading in sorted(points, key=lambda point: point.time):
            table.add(reading)
        return table.finish(self._notes(len(points)))

    def _notes(self, kept: int) -> list[str]:
        notes = []
        if self._trajectories and self._quantity != "position":
            notes.append(f"gives its {_QUANTITIES[self._quantity]}.")
        if replaced := sum(len(readings) for _, readings in self._trajectories) - kept:
            notes.append(f"has {counted(replaced, 'point')} that a newer trajectory replaced in time.")
        if self._empty:
            notes.append(f"has {counted(self._empty, 'message')} without points.")
        return notes
