"""The observations of transitions: what is seen at a step and after it, alone or in a stack of frames."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from epistore.batches.vectors.gather import Columns, take_plain
from epistore.batches.vectors.vector import Vector
from epistore.prep.scaling import Scaling
from epistore.schemas.fields import Array, Field, Ints, next_name
from epistore.store.arrays.columns import Column
from epistore.store.reader import Store


class Frames:
    """Gives a list of arrays [B, depth, ...]: the joined vector, and then each camera."""

    def __init__(
        self, store: Store, observed: Sequence[Field], cameras: Sequence[Field], scaling: Scaling, depth: int
    ) -> None:
        self._store, self._cameras = store, cameras
        is_identity = not scaling.center.any() and (scaling.scale == 1).all()
        self.current = Vector(store, observed, None if is_identity else scaling)
        self.following = Vector(store, observed, None if is_identity else scaling, _next_column)
        self._offsets = np.arange(1 - depth, 1)

    def at(self, rows: Ints, first: Ints) -> list[Array]:
        """The stacks that end at `rows`. Before an episode's `first` row, that one is repeated."""
        return self._take(self.current, self._store.column, self._stack(rows, first))

    def after(self, rows: Ints, first: Ints, is_unknown: Array) -> list[Array]:
        """The stacks one step later. Where that is unknown, they stay as they are at `rows`."""
        stacks = self._take(self.following, partial(_next_column, self._store), rows[:, None])
        if len(self._offsets) > 1:
            older = self._take(self.current, self._store.column, self._stack(rows, first)[:, 1:])
            stacks = [np.concatenate(pair, 1) for pair in zip(older, stacks, strict=True)]
        if is_unknown.any():
            for stack, same in zip(stacks, self.at(rows[is_unknown], first[is_unknown]), strict=True):
                stack[is_unknown] = same
        return stacks

    def _stack(self, rows: Ints, first: Ints) -> Ints:
        if len(self._offsets) == 1:
            return rows[:, None]
        stacked: Ints = np.maximum(rows[:, None] + self._offsets, first[:, None])
        return stacked

    def _take(self, vector: Vector, columns: Columns, rows: Ints) -> list[Array]:
        cameras = [take_plain(columns, field, rows) for field in self._cameras]
        return [vector.take(rows), *cameras]


class _FollowingRows(Column):
    """For a field with no final rows. What it gives for an episode's last step has no meaning."""

    def __init__(self, column: Column, steps: int) -> None:
        self._column, self._last = column, steps - 1

    def take(self, rows: Ints) -> Array:
        return self._column.take(np.minimum(rows + 1, self._last))


def _next_column(store: Store, name: str) -> Column:
    if name in store.manifest.final_fields or next_name(name) in store.fields:
        return store.next_column(name)
    return _FollowingRows(store.column(name), store.steps)
