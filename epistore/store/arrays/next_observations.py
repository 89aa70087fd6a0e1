"""Next observations, stored as the few rows that differ from the row that follows."""

from functools import lru_cache, partial

import msgspec
import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.store.arrays.chunks import ChunkWriter, Written
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec
from epistore.store.arrays.tree import Tree
from epistore.store.codecs.base import Codec
from epistore.store.codecs.raw import RAW
from epistore.store.paths import under
from epistore.store.remote.location import Location


def counts_path(name: str) -> str:
    return f"{under('next', name)}/counts"


def difference_paths(name: str, chunk: int) -> list[str]:
    """The arrays that a chunk of the field `name` has, if its count is not 0."""
    return [f"{under('next', name)}/{chunk}/{array}" for array in ("rows", "values")]


class DifferenceWriter:
    """Writes the differing rows of one chunk of the field `name`, if there turn out to be any."""

    def __init__(self, root: Location, name: str, spec: ArraySpec, chunk: int, codec: Codec) -> None:
        self._root, self._codec, self._group = root, codec, f"{under('next', name)}/{chunk}"
        self._spec = codec.spec(f"{self._group}/values", spec.dtype, spec.shape, spec.rows, spec.chunk_rows)
        self._name = name
        self._values: ChunkWriter | None = None
        self._rows: list[Ints] = []

    def append(self, rows: Ints, values: Array) -> None:
        if len(rows):
            self._writer(rows).append(values)

    def carry_over(self, tree: Tree, start: int, stop: int) -> None:
        """Takes the differences that a store holds for its rows `start:stop`, as they are encoded."""
        chunk_rows = tree.describe(under("data", self._name))[0].chunk_rows
        counts = tree.load(counts_path(self._name))
        for chunk in range(start // chunk_rows, (stop - 1) // chunk_rows + 1):
            if not counts[chunk]:
                continue
            rows, values = _open_block(tree, under("next", self._name), chunk)
            first, end = rows.searchsorted([start, stop]).tolist()
            if first < end:
                self._codec.carry_over(self._writer(rows[first:end]), values, first, end)

    def _writer(self, rows: Ints) -> ChunkWriter:
        """Notes some rows, and gives what their values are written to."""
        self._rows.append(rows)
        self._values = self._values or self._codec.writer(self._root, self._spec, 0)
        return self._values

    def close(self) -> tuple[int, list[Written]]:
        """The number of rows, and their two arrays."""
        if self._values is None:
            return 0, []
        count = self._values.rows
        numbers = RAW.writer(self._root, RAW.spec(f"{self._group}/rows", "int64", (), count, count), 0)
        numbers.append(np.concatenate(self._rows))
        self._values.spec = msgspec.structs.replace(self._spec, rows=count, chunk_rows=count)
        return count, [numbers.close(), self._values.close()]


class NextColumn(Column):
    """The row after each row: the following one, the episode's final one, or a stored difference."""

    def __init__(
        self, tree: Tree, name: str, base: Column, final: Column, ends: Ints, differences: bool
    ) -> None:
        self._base, self._final, self._ends = base, final, ends
        self._chunk_rows = tree.describe(under("data", name))[0].chunk_rows
        self._counts = tree.load(counts_path(name)) if differences else np.zeros(1, np.int64)
        self._any = bool(self._counts.any())
        self._block = lru_cache(64)(partial(_open_block, tree, under("next", name)))

    def take(self, rows: Ints) -> Array:
        episodes = self._ends.searchsorted(rows, "right")
        last = self._ends.take(episodes) == rows + 1
        result = self._base.take(np.where(last, rows, rows + 1))
        if last.any():
            result[last] = self._final.take(episodes[last])
        if self._any:
            chunks = rows // self._chunk_rows
            for chunk in np.unique(chunks[self._counts[chunks] > 0]).tolist():
                numbers, values = self._block(chunk)
                places = np.minimum(numbers.searchsorted(rows), len(numbers) - 1)
                found = numbers[places] == rows
                result[found] = values.take(places[found])
        return result


def _open_block(tree: Tree, group: str, chunk: int) -> tuple[Ints, Column]:
    return tree.load(f"{group}/{chunk}/rows"), tree.column(f"{group}/{chunk}/values")
