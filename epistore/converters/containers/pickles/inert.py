"""Objects of a pickle's classes, as data that does nothing."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

_BUFFERS = (array, np.void)


class Inert:
    """Records what a pickle does to an object. A subclass is named as the class that it stands for."""

    __slots__ = ("arguments", "entries", "items", "state")
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    items: list[Any]
    state: Any
    package: ClassVar[str] = ""
    name: ClassVar[str] = ""  # without its module
    unread: ClassVar[set[str]]  # what `held` has left out, for all objects of one file

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        self.arguments, self.entries, self.items, self.state = arguments, keywords, [], None
        return self

    def __call__(self, *arguments: Any) -> "Inert":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, item: Any) -> None:
        self.items.append(item)

    def extend(self, items: Iterable[Any]) -> None:
        self.items.extend(items)

    add = append

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def held(self) -> Any:
        """The dict, list, tuple or array that it held; or itself, if only its own code could tell."""
        state, arguments = self.state, self.arguments
        if self.items:
            if _holds_data(state) or self.entries:
                self.pass_over("attributes")
            return self.items
        found: Any
        # A class with __slots__ gives (its dict or None, its slots).
        parts = state if isinstance(state, tuple) and len(state) == 2 else (state,)
        if all(part is None or isinstance(part, Mapping) for part in parts):
            found = {key: item for part in (*parts, self.entries) for key, item in (part or {}).items()}
            if arguments and not found:
                return arguments[0] if _wraps_one(arguments) else arguments
        elif isinstance(state, list | tuple | np.ndarray | int | float):
            found = state
        else:
            self.pass_over("contents")
            return self
        if any(map(_holds_data, arguments)):
            self.pass_over("constructor's arguments")
        return found

    def pass_over(self, part: str) -> None:
        self.unread.add(f"the {part} of {self!r}")


def plain(value: Any) -> Any:
    """An inert object as what it held, an array of records as a dict, and an array of objects as a list."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return {name: value[name] for name in value.dtype.names}
        if value.dtype != object:
            return value
        value = value.tolist()
    if isinstance(value, Inert):
        return _opened(value.held())
    if isinstance(value, _BUFFERS):
        return np.array(value) if isinstance(value, array) else _record(value)
    return value


def _opened(held: Any) -> Any:
    """An array that an object held. One of no axes is left shut, as it may hold that object again."""
    return plain(held) if isinstance(held, np.ndarray) and held.ndim else held


def _record(value: np.void) -> Any:
    return {name: value[name] for name in value.dtype.names} if value.dtype.names else value


def _holds_data(value: Any) -> bool:
    if isinstance(value, Inert):
        return bool(value.arguments or value.items or value.entries) or value.state is not None
    return isinstance(value, np.ndarray) or (isinstance(value, list | tuple | dict) and bool(value))


def _wraps_one(arguments: tuple[Any, ...]) -> bool:
    """As an enum member does its value, or a subclass of tuple its items."""
    return len(arguments) == 1 and isinstance(arguments[0], (int, float, str, list, tuple, dict, np.ndarray))
