"""Steps without keys: flat rows of numbers, and transition tuples."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from epistore.converters.assembly.ends.cutting import is_not_done
from epistore.converters.assembly.keys.naming import head_of, is_in_action, store_names
from epistore.converters.assembly.keys.row_guessing import BLIND_GUESS, as_text, guessed_layout
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import (
    SEQUENCES,
    brief,
    deep_outline,
    folded,
    outline,
    transpose,
    unfit,
)
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe

VALUES = "values"  # the column of whole rows, until they are cut by the layout
_ORDERS = [
    "obs action reward",
    "obs action reward done",
    "obs action reward next_obs",
    "obs action next_obs reward",
    "obs action next_obs done",
    "obs action reward next_obs done",
    "obs action next_obs reward done",
    "obs action reward done next_obs",
    "obs action reward done info",
    "obs action reward terminated truncated",
    "obs action reward next_obs terminated truncated",
    "obs action reward next_obs done info",
    "obs action reward next_obs terminated truncated info",
]
MAX_TUPLE = 8


def is_row(value: Any) -> bool:
    """Whether a value is mostly single numbers. It may still have a bad one."""
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.kind in "biuf"
    if not isinstance(value, SEQUENCES) or len(value) < 2:
        return False
    items = list(value)[:64]
    if len(items) > MAX_TUPLE and all(isinstance(item, str) and item[-1:].isdigit() for item in items):
        return all(item.lstrip("+-")[:1].isdigit() for item in items)  # numbers as text, which is an error
    numbers = sum(
        isinstance(item, int | float | np.number | np.bool_) or getattr(item, "ndim", 1) == 0
        for item in items
    )
    return numbers == len(items) or (len(items) > MAX_TUPLE and numbers > len(items) // 2)


def unwrapped(value: Any) -> Any:
    """The row in `{"values": [...]}`, or else the value itself."""
    if isinstance(value, Mapping):
        return next((plain(row) for key, row in value.items() if folded(key) == VALUES), value)
    return value


def row_columns(rows: Any) -> dict[Any, Any]:
    if isinstance(rows, np.ndarray) or dict not in (kinds := set(map(type, rows))):
        return {VALUES: rows}
    columns = transpose(rows if kinds == {dict} else [r if type(r) is dict else {VALUES: r} for r in rows])
    return {VALUES if folded(key) == VALUES else key: column for key, column in columns.items()}


def cut_rows(values: Array, recipe: Recipe) -> dict[str, Array]:
    layout = recipe.row_widths
    if values.shape[1:] != (sum(layout.values()),):
        example = ",".join(f"{name}:{width}" for name, width in layout.items())
        found = f"{values.shape[1]} numbers" if values.ndim == 2 else f"shape {values.shape[1:]}"
        raise DataError(
            f"its rows have {found}, but the layout {example} has {sum(layout.values())}.",
            f"Describe them with --row-layout, as NAME:WIDTH pairs in order. {BLIND_GUESS}",
            row=0,
            flags=_layout_flags(values),
        )
    ends = accumulate(layout.values())
    return {
        name: values[:, end - width : end] for (name, width), end in zip(layout.items(), ends, strict=True)
    }


def _layout_flags(values: Array) -> list[str]:
    if values.ndim != 2 or values.shape[1] < 2:
        return []
    return ["--row-layout", guessed_layout(as_text(values), values.shape[1])]


def is_tuple(value: Any) -> bool:
    """Whether a short sequence holds unlike things, as a transition does and a list of steps does not."""
    if not isinstance(value, SEQUENCES) or not 2 <= len(value) <= MAX_TUPLE:
        return False
    if is_row(value):
        return isinstance(value, tuple) and isinstance(value[-1], bool | np.bool_)
    outlines = [outline(item) for item in value]
    return len({(shape, isinstance(leaf, Mapping)) for shape, leaf in outlines}) > 1


def tuple_columns(steps: Sequence[Any], names: Sequence[str]) -> dict[Any, Any]:
    rows = [plain(step) for step in steps]
    for number, row in enumerate(rows):
        if not isinstance(row, SEQUENCES) or len(row) != len(names):
            rows[number] = [unfit(f"{len(names)} items", row)] * len(names)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def named_columns(names: Sequence[str], parts: Any) -> dict[Any, Any]:
    """A tuple of arrays as a dict of them."""
    if len(parts) != len(names):
        raise DataError(
            f"expected {len(names)} arrays as in the first episode, but found {len(parts)}.",
            "Give every episode the same arrays, or leave this one out with --skip-bad.",
        )
    return dict(zip(names, parts, strict=True))


def tuple_names(samples: Sequence[Sequence[Any]], recipe: Recipe) -> list[str]:
    """What each place of some like transitions holds: as `--map` says, or the one usual order that fits."""
    places = [str(place) for place in range(len(samples[0]))]
    given = {place: name for place, name in store_names(places, recipe.mapping).items() if name != place}
    names_action = any(is_in_action(name) for name in given.values())
    if given and (names_action or recipe.action_keys):
        return places
    fitting = [order.split() for order in _ORDERS if _fits(order.split(), samples)]
    fitting = [names for names in fitting if _agrees(names, given)] or fitting
    if len(fitting) > 1:  # as with observations that are single numbers
        fitting = [names for names in fitting if "next_obs" in names and _follows(names, samples)] or fitting
    if len(fitting) == 1:
        return [place if place in given else name for place, name in zip(places, fitting[0], strict=True)]
    usual = fitting[0] if fitting else _ORDERS[5].split()
    shapes = ", ".join(str(deep_outline(item).shape) for item in samples[0])
    readings = " or as ".join(f"({', '.join(names)})" for names in fitting)
    mapping = ",".join(map("=".join, zip(places, usual, strict=False)))
    raise DataError(
        f"its steps are tuples with the shapes {shapes}, which "
        + (f"can be read as {readings}." if fitting else "fit no usual order."),
        f"Name each place, such as --map {mapping}.",
        flags=[] if given else ["--map", mapping],
    )


def _agrees(names: Sequence[str], given: Mapping[str, str]) -> bool:
    """Whether an order has what `--map` says in the places that it names."""
    roles = {place: "done" if is_not_done(name) else head_of(name) for place, name in given.items()}
    return all(names[int(place)] == role for place, role in roles.items())


def _fits(names: Sequence[str], samples: Sequence[Sequence[Any]]) -> bool:
    """Whether most samples fit, so that a bad row is reported as one."""
    if len(names) != len(samples[0]):
        return False
    agreeing = sum(
        all(_may_be(name, item, step[0]) for name, item in zip(names, step, strict=True)) for step in samples
    )
    return agreeing > 0.8 * len(samples) - 1 and agreeing > 0


def _may_be(name: str, item: Any, obs: Any) -> bool:
    if name in ("obs", "action"):
        return True
    if name == "next_obs":
        return deep_outline(item).shape == deep_outline(obs).shape and not isinstance(item, bool | np.bool_)
    shape, leaf = outline(item)
    if name == "info" or isinstance(leaf, Mapping):
        return name == "info" and isinstance(leaf, Mapping)
    if set(shape) - {1} or (number := np.asarray(leaf)).dtype.kind not in "biuf":
        return False
    return number.dtype != bool if name == "reward" else number.item() in (0, 1)


def _follows(names: Sequence[str], samples: Sequence[Sequence[Any]]) -> bool:
    place = names.index("next_obs")
    same = sum(brief(step[place]) == brief(after[0]) for step, after in pairwise(samples))
    return same > len(samples) // 2
