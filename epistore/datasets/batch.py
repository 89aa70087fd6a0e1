"""Passing a gathered batch whole through a stock DataLoader.

A DataLoader hands the result of `__getitems__` to its `collate_fn`, which would restack item by item
what was gathered in one piece. `Batch` is a list of items that exist only once someone looks at them.
torch's `default_collate` looks at the first to choose a function by its type, and that function gives
the gathered tensors back if nobody else has looked, so no edit to an item is ever lost.

That hook is in a private module of torch. Without it, `default_collate` stacks the items one by one.
"""

import contextlib
from collections import UserList
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from epistore.batches.base import Item, item_of
from epistore.datasets.handoff import outgoing


class _FirstItem(dict[str, Any]):
    """A plain item, but for a type that `default_collate` knows."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Batch(UserList[Item]):
    """The `size` items of the batch that `gather` makes."""

    def __init__(self, gather: Callable[[], Item], size: int) -> None:
        self._gather, self._size = gather, size
        self._whole: Item | None = gather()
        self._first: _FirstItem | None = None
        self._items: list[Item] | None = None

    @property
    def data(self) -> list[Item]:
        if self._items is None:
            whole = self._whole or self._gather()
            self._items = [item_of(whole, index) for index in range(self._size)]
            if self._first is not None:
                self._items[0] = self._first
        return self._items

    @data.setter
    def data(self, items: list[Item]) -> None:
        self._items = items

    def take_whole(self) -> Item | None:
        """The gathered tensors, if only the first item was looked at, once. They become the caller's."""
        if self._items is not None or self._first is None:
            return None
        whole, self._whole, self._first = self._whole, None, None
        return whole

    def __len__(self) -> int:
        return self._size if self._items is None else len(self._items)

    def __getitem__(self, index: Any) -> Any:
        untouched = self._items is None and self._first is None
        if type(index) is int and index == 0 and untouched and self._whole and self._size:
            self._first = _FirstItem(item_of(self._whole, 0))
            return self._first
        return self.data[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self.data)

    # UserList would build these through the constructor. They are plain lists instead.
    def __add__(self, other: Any) -> Any:
        return self.data + list(other)

    def __radd__(self, other: Any) -> Any:
        return list(other) + self.data

    def __mul__(self, times: Any) -> Any:
        return self.data * times

    def copy(self) -> Any:
        return list(self.data)

    __rmul__, __copy__ = __mul__, copy

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)


def _collate(batch: Any, *, collate_fn_map: Any = None) -> Any:
    stock = collate_fn_map.get(Tensor) is collate_tensor_fn and dict not in collate_fn_map
    if stock and type(batch) is Batch and (whole := batch.take_whole()) is not None:
        return outgoing(whole)
    first, *rest = batch
    return collate([dict(first), *rest], collate_fn_map=collate_fn_map)


with contextlib.suppress(ImportError):
    from torch.utils.data._utils.collate import collate, collate_tensor_fn, default_collate_fn_map

    default_collate_fn_map[_FirstItem] = _collate
