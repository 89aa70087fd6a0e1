"""Objects of a pickle's classes, as data that does nothing."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np


class Inert:
    """Records what a pickle does to an object. A subclass is named as the class that it stands for."""

    __slots__ = ("arguments", "entries", "items", "state")
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    items: list[Any]
    state: Any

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


def plain(value: Any) -> Any:
    """An inert object as the dict, list or tuple that it held, and an array of objects as a list."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return {name: value[name] for name in value.dtype.names}
        if value.dtype != object:
            return value
        if not isinstance(value := value.tolist(), Inert):
            return value
    if not isinstance(value, Inert):
        return value
    if value.items:
        return value.items
    state = value.state
    # A class with __slots__ gives (its dict or None, its slots).
    parts = state if isinstance(state, tuple) and len(state) == 2 else (state,)
    if all(part is None or isinstance(part, Mapping) for part in parts):
        found = {key: item for part in (*parts, value.entries) for key, item in (part or {}).items()}
        if found or not value.arguments:
            return found
        return value.arguments[0] if _wraps_one(value.arguments) else value.arguments
    return state if isinstance(state, list | tuple) else value


def _wraps_one(arguments: tuple[Any, ...]) -> bool:
    """As an enum member does its value, or a subclass of tuple its items."""
    return len(arguments) == 1 and isinstance(arguments[0], int | float | str | list | tuple | dict)
