"""Pairs of observation and action, as behaviour cloning saves them: one a step, or one an episode."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.naming import store_names
from epistore.converters.assembly.logs import rows
from epistore.converters.assembly.logs.layouts import first_items
from epistore.converters.assembly.logs.runs import Log, Run, of_list
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import SEQUENCES, deep_outline, text_of
from epistore.schemas.recipe import Recipe

Shapes = tuple[tuple[int, ...], tuple[int, ...]]
# Under other keys, pairs are as likely to be boxes, or rotations with their translations.
_DATA_KEY = re.compile("data|demo|expert|traj|episode|rollout|pair|step|sample|buffer|memory", re.IGNORECASE)
_FEWEST = 3  # steps that are evidence of anything


def find(value: Any, recipe: Recipe, doubts: list[str]) -> Log | None:
    """The pairs that a value is, or that one key of a dict holds."""
    value = plain(value)
    if not isinstance(value, Mapping):
        return _log(value, recipe, doubts)
    entries = {text_of(key): plain(item) for key, item in value.items()}
    logs = {
        key: log
        for key, item in entries.items()
        if _DATA_KEY.search(key) and (log := _log(item, recipe, doubts))
    }
    if len(logs) != 1:
        return None
    ((key, log),) = logs.items()
    log.words = f"{log.words}, under '{key}'"
    log.beside = {other: item for other, item in entries.items() if other != key}
    return log


def _log(value: Any, recipe: Recipe, doubts: list[str]) -> Log | None:
    if not isinstance(value, SEQUENCES) or not (samples := first_items(value)):
        return None
    names = _names(recipe)
    words = f"({', '.join(names)})"
    as_columns = Run(f"a pair of arrays {words}", partial(rows.named_columns, names))
    as_steps = Run(f"a list of pairs {words}", partial(of_list, partial(rows.tuple_columns, names=names)))
    if _are_columns(value):
        run, is_listed, shapes = as_columns, False, _row_shapes(value)
    elif all(map(_are_columns, samples)) and recipe.items != "steps":
        run, is_listed, shapes = as_columns, True, _row_shapes(samples[0])
    elif found := _step_shapes(samples, recipe):
        run, is_listed, shapes = as_steps, False, found
    elif found := _step_shapes(first_items(samples[0]), recipe):
        run, is_listed, shapes = as_steps, True, found
    else:
        return None
    if names == ["obs", "action"] and np.prod(shapes[0]) <= np.prod(shapes[1]):
        doubts.append(
            "Each pair is read as (obs, action), though the first is not the larger. "
            "If the action comes first, add --map 0=action,1=obs."
        )
    if not is_listed:
        return Log(run.words, run, [("the file", value)], False)
    episodes = [(f"episode_{number}", episode) for number, episode in enumerate(value)]
    return Log(f"a list of episodes, each {run.words}", run, episodes, True)


def _names(recipe: Recipe) -> list[str]:
    """A place that `--map` names keeps its number, and the other gets the role that is left."""
    given = store_names(["0", "1"], recipe.mapping)
    is_swapped = given["0"] == "action" or given["1"].startswith("obs/")
    usual = ["action", "obs"] if is_swapped else ["obs", "action"]
    return [name if given[place] == place else place for place, name in zip(given, usual, strict=True)]


def _shapes(value: Any) -> Shapes | None:
    """Those of the two parts, if a value is a pair of numbers, arrays or dicts of them."""
    if not isinstance(value := plain(value), SEQUENCES) or len(value) != 2:
        return None
    first, second = (deep_outline(part) for part in value)
    if all(
        isinstance(part.leaf, int | float | np.number | np.bool_ | np.ndarray) for part in (first, second)
    ):
        return first.shape, second.shape
    return None


def _row_shapes(columns: Any) -> Shapes:
    first, second = (deep_outline(part).shape[1:] for part in plain(columns))
    return first, second


def _are_columns(value: Any) -> bool:
    """Whether a pair's parts have a row for each step, and are not two runs of the same kind of row."""
    if not (shapes := _shapes(value)) or not all(shapes):
        return False
    first, second = shapes
    return min(first[0], second[0]) >= _FEWEST and abs(first[0] - second[0]) <= 1 and first[1:] != second[1:]


def _step_shapes(samples: list[Any], recipe: Recipe) -> Shapes | None:
    """The shapes that most of some steps have, if those are pairs and not episodes of two flat rows."""
    found = [shapes for sample in samples if (shapes := _shapes(sample))]
    if len(found) < _FEWEST:
        return None
    usual = max(found, key=found.count)
    row = (sum(recipe.row_widths.values()),)
    if 2 * found.count(usual) <= len(samples) or usual in (((), ()), (row, row)):
        return None
    return usual
