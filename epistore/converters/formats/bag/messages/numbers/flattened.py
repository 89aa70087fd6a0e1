"""Any message as a row: its numbers in the order of its definition, each named by its path."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from epistore.converters.formats.bag.messages.access import is_list, is_time, member, member_names
from epistore.converters.formats.bag.messages.numbers.exact import NUMBERS, REMEDY, joined, of_leaf
from epistore.converters.formats.bag.messages.numbers.series import Series, unknown_path
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.limits import MAX_FIELDS, MAX_NESTING
from epistore.schemas.wording import counted, listing

Path = tuple[str, ...]

# JSON has its keys in any order, and some definitions begin a quaternion with w.
_USUAL_ORDERS = {
    frozenset(order): order
    for order in (
        ("x", "y", "z"),
        ("x", "y", "z", "w"),
        ("linear", "angular"),
        ("force", "torque"),
        ("position", "orientation"),
        ("translation", "rotation"),
    )
}
_BOOKKEEPING = re.compile(r"header|layout|(\w+_)?covariance(_type)?")
_BLOCK_MESSAGES = 1024  # are kept as Python's numbers, before they are packed into arrays


class FlatReader:
    """Headers, times, covariances and texts are left out, unless the path names them."""

    def __init__(self, path: str) -> None:
        self._path: Path = tuple(re.findall(r"[^.\[\]]+", path))
        self._leaves: list[Path] = []
        self._lengths: list[int | None] = []  # of the leaves that are lists
        self._list_lengths: dict[Path, int] = {}  # of the lists of messages on the way to them
        self._keys: dict[Path, set[str]] = {}  # of the JSON objects on the way, which no definition fixes
        self._is_text = False
        self._times: list[int] = []
        self._rows: list[list[Any]] = []
        self._blocks: list[Array] = []

    def add(self, time: int, message: Any) -> None:
        if not self._leaves:
            self._learn(message)
        for path, items in self._list_lengths.items():
            _check_length(path, _follow(message, path), items)
        row = [_follow(message, leaf) for leaf in self._leaves]
        for leaf, value, length in zip(self._leaves, row, self._lengths, strict=True):
            if length is not None:
                _check_length(leaf, value, length)
            elif not isinstance(value, str if self._is_text else NUMBERS) and value is not None:
                raise DataError(f"'{'.'.join(leaf)}' is of another type than in the first message.", REMEDY)
        for path, keys in self._keys.items():
            _check_keys(path, _follow(message, path), keys)
        self._times.append(time)
        # An array of rosbags is a view, which would keep the whole message in memory.
        self._rows.append([value.copy() if isinstance(value, np.ndarray) else value for value in row])
        if len(self._rows) == _BLOCK_MESSAGES:
            self._pack()

    def add_alike(self, times: list[int], alike: Any) -> None:
        self._pack()
        self._times += times
        self._add_block([_by_message(_follow(alike, leaf), len(times)) for leaf in self._leaves])

    def finish(self) -> Series:
        self._pack()
        times = np.array(self._times, np.int64)
        values = joined(self._blocks, axis=0) if self._blocks else np.empty((0, 0))
        if self._is_text:
            return Series(times, values, None)
        columns = self._columns()
        if len(times) and not columns:
            raise DataError("the lists in the messages are all empty.", "Leave the topic out.")
        return Series(times, values, columns, _quaternions(columns))

    def _learn(self, message: Any) -> None:
        chosen = _chosen(message, self._path)
        leaves = list(_leaves(chosen, self._path))
        numbers = [(path, value) for path, value in leaves if not isinstance(value, str)]
        if not numbers and len(leaves) != 1:
            texts = [".".join(path) for path, _ in leaves]
            remedy = f"Name one of its texts: {listing(texts)}." if texts else "Leave the topic out."
            raise DataError("the first message holds no numbers.", remedy)
        if len(numbers) > MAX_FIELDS:
            raise DataError(f"a message has more than {MAX_FIELDS:,} parts, which is the limit.", REMEDY)
        self._is_text = not numbers
        for path, value in numbers or leaves:
            self._leaves.append(path)
            self._lengths.append(len(value) if is_list(value) else None)
            for depth in range(len(self._path), len(path)):
                if is_list(above := _follow(message, path[:depth])):
                    self._list_lengths[path[:depth]] = len(above)
                elif isinstance(above, dict):
                    self._keys[path[:depth]] = set(above)

    def _pack(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            self._add_block(list(zip(*rows, strict=True)))

    def _add_block(self, leaves: Sequence[Any]) -> None:
        """For each leaf, its value in each of some messages."""
        if self._is_text:
            self._blocks.append(np.array([text or "" for text in leaves[0]], object))
        else:
            parts = [of_leaf(*pair) for pair in zip(self._leaves, leaves, strict=True)]
            self._blocks.append(joined([part for part in parts if part.size] or parts, axis=1))

    def _columns(self) -> tuple[str, ...]:
        """Without the start that all share, so that a stamped twist has the names of a plain one."""
        paths: list[Path] = []
        for leaf, length in zip(self._leaves, self._lengths, strict=True):
            paths += [leaf] if length is None else [(*leaf, str(place)) for place in range(length)]
        while paths and all(_can_shorten(path) and path[0] == paths[0][0] for path in paths):
            paths = [path[1:] for path in paths]
        return tuple(".".join(path) or "value" for path in paths)


def _by_message(value: Any, count: int) -> Any:
    """A leaf of messages that are alike, as decoding them one by one would give it."""
    return value.T if isinstance(value, np.ndarray) else [value] * count


def _can_shorten(path: Path) -> bool:
    return len(path) > 1 and not path[1].isdecimal()


def _chosen(message: Any, path: Path) -> Any:
    value = message
    for depth, step in enumerate(path):
        names = member_names(value) or ()
        if step not in names and not (is_list(value) and step.isdecimal() and int(step) < len(value)):
            steps = map(str, range(len(value))) if is_list(value) else names
            known = [".".join((*path[:depth], name)) for name in steps]
            raise unknown_path(".".join(path), known or [".".join(path[:depth])])
        value = _follow(value, (step,))
    return value


def _leaves(value: Any, path: Path, depth: int = 0) -> Iterator[tuple[Path, Any]]:
    """The numbers, texts and lists of numbers at and below a path."""
    if depth > MAX_NESTING:
        raise DataError(
            f"a message is nested more than {MAX_NESTING} levels deep, which is the limit.", REMEDY
        )
    if (names := member_names(value)) is not None:
        if depth and is_time(names):
            return
        for name in _USUAL_ORDERS.get(frozenset(names), names):
            if not _BOOKKEEPING.fullmatch(name) and not _is_absent_message(value, name):
                yield from _leaves(member(value, name), (*path, name), depth + 1)
    elif value is None or isinstance(value, (str, *NUMBERS)) or _is_numbers(value):
        yield path, value
    elif is_list(value) and not isinstance(value[0], str):
        for place, item in enumerate(value):
            yield from _leaves(item, (*path, str(place)), depth + 1)


def _is_absent_message(value: Any, name: str) -> bool:
    """Protobuf makes up a message that was left out, without end if a type may hold itself."""
    inner = member(value, name)
    return hasattr(value, "DESCRIPTOR") and type(inner) is type(value) and not value.HasField(name)


def _follow(message: Any, path: Path) -> Any:
    value = message
    try:
        for step in path:
            if isinstance(value, dict):
                value = value[step]
            elif step.isdecimal():
                value = value[int(step)]
            else:
                value = getattr(value, step)
    except (LookupError, AttributeError, TypeError):
        raise DataError(f"a message has no '{'.'.join(path)}', which the first has.", REMEDY) from None
    return value


def _check_length(path: Path, value: Any, length: int) -> None:
    if not is_list(value) or len(value) != length:
        found = counted(len(value), "value") if is_list(value) else "no list of values"
        cause = f"'{'.'.join(path)}' has {found} in one message, and {length} in the first."
        raise DataError(cause, REMEDY)


def _check_keys(path: Path, value: dict[str, Any], keys: set[str]) -> None:
    for key in sorted(value.keys() - keys):
        if any(not isinstance(leaf, str) for _, leaf in _leaves({key: value[key]}, path)):
            raise DataError(f"a message has '{'.'.join((*path, key))}', which the first lacks.", REMEDY)


def _quaternions(columns: Sequence[str]) -> tuple[int, ...]:
    return tuple(
        place
        for place, name in enumerate(columns)
        if name.rpartition(".")[2] == "x"
        and list(columns[place : place + 4]) == [name[:-1] + axis for axis in "xyzw"]
    )


def _is_numbers(value: Any) -> bool:
    return is_list(value) and (not len(value) or value[0] is None or isinstance(value[0], NUMBERS))
