"""Turning loose Python values into arrays, or into JSON."""

import contextlib
import math
import reprlib
from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers.budget import Budget, PastLimit
from epistore.converters.containers.numeric import SEQUENCES as SEQUENCES
from epistore.converters.containers.numeric import check_unrounded, exact_array
from epistore.converters.containers.pickles.inert import Inert, plain
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array
from epistore.schemas.limits import MAX_FIELDS, MAX_NESTING
from epistore.schemas.wording import counted

Faults = dict[int, DataError]  # by row
_MEND = "Mend the row, leave the field out with --drop, or leave its episode out with --skip-bad."


class Unfit:
    """Stands in a column for a value that a row does not have."""

    def __init__(self, cause: str) -> None:
        self.cause = cause

    def __repr__(self) -> str:
        return "<missing>"


def unfit(expected: str, found: Any) -> Unfit:
    items = found if isinstance(found, SEQUENCES) else [found]
    if any(np.ma.is_masked(plain(item)) for item in items):
        return Unfit("a value is masked or missing. Fill such values first, with NaN for one.")
    return found if isinstance(found, Unfit) else Unfit(f"expected {expected}, but found {brief(found)}.")


class Outline(NamedTuple):
    """A value's shape, going by its first items, and the first thing at the bottom of them."""

    shape: tuple[int, ...]
    leaf: Any


def too_deep() -> DataError:
    return PastLimit(
        f"values are nested more than {MAX_NESTING} levels deep, which is the limit.",
        "Flatten them, and check that nothing contains itself.",
    )


def too_many_keys() -> DataError:
    return PastLimit(f"it has more than {MAX_FIELDS:,} keys, which is the limit.", "Save fewer.")


def check_distinct(columns: Iterable[Any], remedy: str = "Rename one.") -> None:
    for name, count in Counter(columns).items():
        if count > 1:
            raise DataError("two columns have this name.", remedy, field=text_of(name))


def batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def is_list_of_dicts(value: Any) -> bool:
    """Going by its first item."""
    return isinstance(value, SEQUENCES) and bool(value) and isinstance(plain(value[0]), Mapping)


def dtype_name(values: Array) -> str:
    return TEXT if values.dtype == object else values.dtype.name


def outline(value: Any) -> Outline:
    """A dict counts as a leaf."""
    return _outline(value, into_dicts=False)


def deep_outline(value: Any) -> Outline:
    """The first value of a dict stands for it."""
    return _outline(value, into_dicts=True)


def _outline(value: Any, into_dicts: bool) -> Outline:
    shape: tuple[int, ...] = ()
    for _ in range(MAX_NESTING + 1):
        value = plain(value)
        if isinstance(value, SEQUENCES) and value:
            shape, value = (*shape, len(value)), value[0]
        elif into_dicts and isinstance(value, Mapping) and value:
            value = next(iter(value.values()))
        else:
            rest = (0,) if isinstance(value, SEQUENCES) else tuple(getattr(value, "shape", ()))
            return Outline(shape + rest, value)
    raise too_deep()


def flatten(values: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    """The leaves of nested dicts, by path. A list of one dict per step counts as a dict of lists."""

    def walk(table: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any] | None]:
        if depth > MAX_NESTING:
            raise too_deep()
        for key, item in table.items():
            name, value = f"{prefix}{text_of(key).strip()}", plain(item)
            if is_list_of_dicts(value):
                value = transpose(value)
            if isinstance(value, Mapping):
                yield None
                yield from walk(value, f"{name}/", depth + 1)
            else:
                yield name, value

    found = list(islice(walk(values, "", 0), 4 * MAX_FIELDS))
    if len(found) == 4 * MAX_FIELDS:
        raise too_many_keys()
    return [leaf for leaf in found if leaf is not None]


def transpose(steps: Sequence[Any]) -> dict[Any, list[Any]]:
    """A list of dicts as a dict of lists, with `Unfit` where a row lacks a key in any letter case."""
    if set(map(type, steps)) != {dict}:
        steps = list(map(plain, steps))
    if set(map(type, steps)) <= {dict, OrderedDict} and len(set(map(len, steps))) == 1:
        with contextlib.suppress(KeyError):
            return {key: list(map(itemgetter(key), steps)) for key in steps[0]}
    columns: dict[Any, list[Any]] = {}
    spelled: dict[str, Any] = {}
    for row, step in enumerate(steps):
        if not isinstance(step, Mapping):
            continue
        for key, value in step.items():
            if key not in columns and (known := spelled.setdefault(folded(key), key)) not in step:
                key = known
            if key not in columns:
                if len(columns) >= MAX_FIELDS:
                    raise too_many_keys()
                columns[key] = [Unfit(f"the key is missing, but row {row} has it.")] * len(steps)
            columns[key][row] = value
    for row, step in enumerate(steps):
        if not isinstance(step, Mapping):
            bad = unfit("a dict", step)
            for column in columns.values():
                column[row] = bad
    return columns


def to_array(value: Any, budget: Budget | None = None, faults: Faults | None = None) -> Array:
    """Numbers as a numeric array, or one text per step as an object array.

    A row that is neither, or has an unusual shape, is an error. With `faults` it is noted there and zeroed.
    """
    if hasattr(value, "detach"):  # a torch tensor; NumPy lacks bfloat16, which float32 holds exactly
        value = value.detach().cpu()
        return np.asarray((value.float() if "bfloat" in str(value.dtype) else value).numpy())
    budget, value = budget or Budget(), plain(value)
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            return _row_by_row(list(np.atleast_1d(value)), budget, faults)
        budget.spend(value.nbytes)
        if value.dtype.kind not in "SU":
            return np.asarray(value, value.dtype.newbyteorder("="))
        value = value.tolist()
    if isinstance(value, SEQUENCES) and value:
        if all(isinstance(item, str | bytes) for item in value):
            budget.spend(sum(map(len, value)))
            return np.fromiter(map(text_of, value), object, len(value))
        if hasattr(value[0], "detach"):
            value = [to_array(item) if hasattr(item, "detach") else item for item in value]
    if (found := _numbers(value, budget)) is not None:
        return found
    if not isinstance(value, SEQUENCES):
        raise DataError(f"expected numbers, but found {brief(value)}.", "Leave the field out with --drop.")
    return _row_by_row(value, budget, faults)


def _numbers(value: Any, budget: Budget) -> Array | None:
    shape, leaf = outline(value)
    budget.spend(math.prod(shape) * getattr(leaf, "itemsize", 8))
    return exact_array(value, shape, leaf)


def _row_by_row(values: Sequence[Any], budget: Budget, faults: Faults | None) -> Array:
    rows = [_row(value, number, budget) for number, value in enumerate(values)]
    shapes = Counter(row.shape for row in rows if row is not None)
    if len(shapes) > 1 and all(math.prod(shape) == 1 for shape in shapes):  # 1 and [1] are the same
        rows, shapes = [None if row is None else row.reshape(()) for row in rows], Counter([()])
    usual = shapes.most_common(1)[0][0] if shapes else None
    texts = sum(isinstance(value, str | bytes) for value in values) > shapes.total()
    if texts:
        good = [isinstance(value, str | bytes) for value in values]
    else:
        good = [row is not None and row.shape == usual for row in rows]
    for number, (value, row) in enumerate(zip(values, rows, strict=True)):
        if good[number]:
            continue
        if row is None or texts:
            cause = unfit("text" if texts else "numbers", value).cause
        else:
            cause = f"expected {_shaped(usual or ())} as in most rows, but found {_shaped(row.shape)}."
        if faults is None or not any(good):
            raise DataError(cause, _MEND, row=number)
        faults[number] = DataError(cause, row=number)
    if texts:
        return np.array([text_of(v) if fits else "" for v, fits in zip(values, good, strict=True)], object)
    zero = np.zeros_like(rows[good.index(True)])
    kept = [row if fits else zero for row, fits in zip(rows, good, strict=True)]
    found = np.array(kept)
    check_unrounded(kept, found)
    return found


def _row(value: Any, number: int, budget: Budget) -> Array | None:
    try:
        return _numbers(plain(value), budget)
    except PastLimit:
        raise
    except DataError as error:
        raise DataError(error.cause, error.remedy, row=number) from None


def _shaped(shape: tuple[int, ...]) -> str:
    if len(shape) > 1:
        return f"shape {shape}"
    return counted(shape[0], "number") if shape else "one number"


def brief(value: Any) -> str:
    short = reprlib.Repr()
    short.maxlevel, short.maxlist, short.maxtuple = 2, 16, 16
    try:
        return short.repr(value)[:200]
    except ValueError:  # an integer of thousands of digits
        return f"a huge {type(value).__name__}"


def text_of(value: Any) -> str:
    """Bytes that are not UTF-8 survive as surrogates."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    return brief(value) if isinstance(value, (int, frozenset, *SEQUENCES)) else str(value)


def folded(key: Any) -> str:
    """A key as it is matched."""
    return text_of(key).strip().lower()


def to_json(value: Any, budget: Budget | None = None, depth: int = 0) -> Any:
    """An attribute as JSON values. NaN and infinity, which JSON lacks, become their names."""
    if depth > MAX_NESTING:
        raise too_deep()
    if budget is not None:
        size = len(value) if isinstance(value, str | bytes) else 8 * getattr(value, "nbytes", 0)
        budget.spend(256 + size)
    if isinstance(value, Inert | array):
        value = plain(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype != np.longdouble:
        value = value.tolist()
    if isinstance(value, Mapping):
        return {text_of(key): to_json(item, budget, depth + 1) for key, item in value.items()}
    if isinstance(value, (set, frozenset, *SEQUENCES)):
        return [to_json(item, budget, depth + 1) for item in value]
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else brief(value)
    return value if value is None or (isinstance(value, float) and math.isfinite(value)) else text_of(value)
