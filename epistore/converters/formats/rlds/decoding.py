"""From the lists of a record to the values that `features.json` declares."""

import itertools
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from epistore.converters.containers.budget import Budget
from epistore.converters.containers.records import examples
from epistore.converters.formats.rlds.features import UNKNOWN_SIDE, Leaf
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array
from epistore.schemas.limits import MAX_ROW_BYTES

Lists = Callable[[str, int], Array]  # gives a record's list by its key and kind
_EMPTY_VALUE_BYTES = 128  # what an array or a list takes, though it holds nothing


def misfit(cause: str) -> DataError:
    remedy = "Check that features.json belongs to these shards, or leave such episodes out with --skip-bad."
    return DataError(cause, remedy, flags=["--skip-bad"])


def keys_of(leaf: Leaf) -> list[str]:
    """The keys of all the lists that a leaf is written to."""
    keys = []
    for key in (f"{leaf.key}/value", f"{leaf.key}/shape") if leaf.has_own_shapes else (leaf.key,):
        if leaf.depth > 1:
            keys.append(f"{key}/ragged_flat_values")
            keys += [f"{key}/ragged_row_lengths_{level}" for level in range(leaf.depth - 1)]
        else:
            keys.append(key)
    return keys


def regular(leaf: Leaf, entries: Array, count: int) -> Array:
    """`count` values of a known shape, from their part of the list. Texts and images stay `bytes`."""
    if len(entries) != count * leaf.entries_per_value:
        raise misfit(f"it has {len(entries):,} entries, and not {count * leaf.entries_per_value:,}.")
    if leaf.encoding == "image":
        return entries
    if leaf.encoding == "none":
        return _cast(entries, leaf.dtype).reshape(count, *leaf.shape)
    values = [_from_buffer(leaf, buffer, leaf.shape) for buffer in entries]
    return np.array(values, leaf.dtype).reshape(count, *leaf.shape)


def nested(leaf: Leaf, lists: Lists) -> Any:
    """A leaf of any form, as arrays in one level of lists for each sequence that it lies in."""
    keys = keys_of(leaf)
    entries = lists(keys[0], leaf.kind)
    budget = Budget(sum(map(len, entries)) if entries.dtype == object else entries.nbytes)
    levels = [lists(key, examples.INTEGERS) for key in keys[1 : leaf.depth]]
    if leaf.encoding == "image":
        values = list(entries.reshape(-1, 1))
    elif leaf.encoding != "none":
        values = []
        for buffer, shape in zip(entries, _shapes(leaf, lists, len(entries)), strict=True):
            values.append(_from_buffer(leaf, buffer, shape))
            budget.spend(_EMPTY_VALUE_BYTES + values[-1].nbytes)
    elif leaf.depth:
        flat = _shaped(_cast(entries, leaf.dtype), (UNKNOWN_SIDE, *leaf.shape))
        values = [flat[row, ...] for row in range(len(flat))]
    else:
        values = [_shaped(_cast(entries, leaf.dtype), leaf.shape)]
    if not leaf.depth:
        if len(values) != 1:
            raise misfit(f"it has {len(values):,} values, where one is declared.")
        return values[0]
    grouped: list[Any] = values
    for lengths in reversed(levels):
        bounds = [0, *itertools.accumulate(lengths.tolist())]
        if (lengths < 0).any() or bounds[-1] != len(grouped):
            raise misfit(f"the lengths of its rows do not add up to its {len(grouped):,} values.")
        grouped = [grouped[start:stop] for start, stop in itertools.pairwise(bounds)]
    return grouped


def _shapes(leaf: Leaf, lists: Lists, count: int) -> list[tuple[int, ...]]:
    if not leaf.has_own_shapes:
        return [leaf.shape] * count
    keys = keys_of(leaf)
    sides = lists(keys[len(keys) // 2], examples.INTEGERS)
    if (sides < 0).any():
        raise misfit("a side of its shape is negative.")
    return [tuple(shape) for shape in _shaped(sides, (count, len(leaf.shape))).tolist()]


def _cast(entries: Array, dtype: str) -> Array:
    if dtype == TEXT:
        return entries
    if dtype == "uint64":
        return entries.view(np.uint64).copy()
    with np.errstate(over="ignore", invalid="ignore"):
        values = entries.astype(dtype)
    if entries.dtype.kind == "i" and (wrong := values != entries).any():
        raise misfit(f"it holds {entries[wrong][0]}, which is no {dtype}.")
    return values


def _from_buffer(leaf: Leaf, buffer: bytes, shape: tuple[int, ...]) -> Array:
    dtype = np.dtype(leaf.dtype)
    if leaf.encoding == "zlib":
        size = MAX_ROW_BYTES if UNKNOWN_SIDE in shape else math.prod(shape) * dtype.itemsize
        buffer = _inflated(buffer, min(size, MAX_ROW_BYTES))
    if len(buffer) % dtype.itemsize:
        raise misfit(f"a buffer of {len(buffer):,} bytes holds no whole number of {dtype} values.")
    return _shaped(np.frombuffer(buffer, dtype), shape)


def _inflated(buffer: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(buffer, most + 1)
    except zlib.error as error:
        raise misfit(f"a zlib buffer cannot be unpacked: {error}.") from None
    if not inflater.eof:
        raise misfit(f"a zlib buffer is cut off, or unpacks to more than {most:,} bytes.")
    return data


def _shaped(values: Array, shape: tuple[int, ...]) -> Array:
    try:
        return values.reshape(shape)
    except ValueError:
        raise misfit(f"{len(values):,} values do not make the shape {shape}.") from None
