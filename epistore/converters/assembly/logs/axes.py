"""Arrays whose first two axes are episodes and steps, or steps and environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.naming import head_of
from epistore.converters.containers.budget import Budget, PastLimit
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import (
    SEQUENCES,
    deep_outline,
    flatten,
    folded,
    outline,
    text_of,
    to_array,
    too_deep,
)
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_NESTING
from epistore.schemas.recipe import Recipe

INFOS = ("info", "infos")
_COMPARED = 32  # rows along each axis
_LONG_ACTION = 20  # numbers, which may rather be one for each step


def first_axis(found: Mapping[str, Any], budget: Budget, doubts: list[str]) -> str:
    """What lies along the first axis of a dict of columns, given by its `roles`: steps, episodes or envs."""
    shapes = {role: deep_outline(value).shape for role, value in found.items()}
    action, scalars = shapes["action"], [role for role in ("done", "reward") if role in shapes]
    lengths = [_lengths(found[role]) for role in ("action", *scalars[-1:])]
    if len(set(lengths[0])) > 1 and lengths[0] == lengths[-1] and (scalars or len(action) > 2):
        return "episodes"
    if len(action) < 2 or action[1] == 1:
        return "steps"
    obs_agree = shapes.get("obs", action)[1:2] in (action[1:2], (action[1] + 1,))
    scalars_agree = all(shapes[role][:2] == action[:2] for role in scalars) if scalars else len(action) > 2
    obs = shapes.get("obs", ())
    if not (obs_agree and scalars_agree):
        if obs_agree and not scalars and len(obs) > 2 and action[1] >= _LONG_ACTION:
            doubts.append(
                f"Each action is read as {action[1]:,} numbers. If the arrays are {action[0]:,} episodes of "
                f"{action[1]:,} steps, add --items episodes."
            )
        elif may_be_rollouts(shapes):
            doubts.append(
                f"{rollouts_or_chunks(action)} They are read as steps, which --items steps confirms."
            )
        return "steps"
    if obs[:2] == (action[0], action[1] + 1):  # only time has an observation after its last step
        return "episodes"
    if "done" in found and (done := to_array(found["done"], budget)).dtype != object:
        done = done.reshape(*action[:2], -1).max(2, initial=0) > 0.5
        for reading, flags in (("episodes", done), ("envs", done.T)):
            if flags[:, -1].all() and not flags[:, :-1].any():
                return reading
    raise two_axes(action[0], action[1], _likelier(found, action, budget))


def may_be_rollouts(shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Whether each observation has a long run of actions, as the first state of an episode would."""
    action, obs = shapes.get("action", ()), shapes.get("obs", ())
    return len(action) == 3 and len(obs) == 2 and action[1] >= _LONG_ACTION and "done" not in shapes


def rollouts_or_chunks(action: tuple[int, ...]) -> str:
    return (
        f"There are {action[1]:,} actions for each observation. That can be {action[0]:,} episodes with only "
        f"their first observation, or {action[0]:,} steps with a chunk of actions each."
    )


def _likelier(found: Mapping[str, Any], action: tuple[int, ...], budget: Budget) -> str:
    """The reading that the values suggest. Failing that, environments are few."""
    for role in ("obs", "reward") if "obs" in found else ("action", "reward"):
        if role in found and (reading := _reading_of(found[role], budget)):
            return reading
    is_usual_count = action[1] <= 16 or action[1] in (32, 64)
    return "envs" if action[0] > action[1] and is_usual_count else "episodes"


def _reading_of(column: Any, budget: Budget) -> str | None:
    """Runs may all start alike. Otherwise time is the axis along which the values change less."""
    if isinstance(column, Mapping):
        column = next((leaf for _, leaf in flatten(column)), ())
    try:
        values = to_array([row[:_COMPARED] for row in column[:_COMPARED]], budget)
    except (DataError, TypeError, IndexError, KeyError):
        return None
    if values.dtype == object or values.ndim < 2 or min(values.shape[:2]) < 2 or not values.size:
        return None
    corner = values.reshape(*values.shape[:2], -1)[..., :256].astype(float)
    corner[~np.isfinite(corner)] = 0
    episodes_start_alike = (corner[:, 0] == corner[0, 0]).all()
    envs_start_alike = (corner[0] == corner[0, 0]).all()
    if episodes_start_alike != envs_start_alike:
        return "episodes" if episodes_start_alike else "envs"
    down, across = (np.abs(np.diff(corner, axis=axis)).mean() for axis in (0, 1))
    if min(down, across) < 0.8 * max(down, across):
        return "envs" if down < across else "episodes"
    return None


def two_axes(first: int, second: int, likelier: str) -> DataError:
    return DataError(
        f"its steps lie along two axes, of {first:,} and {second:,}. That can be {first:,} steps in each of "
        f"{second:,} environments, or {first:,} episodes of {second:,} steps.",
        "Say which: --items envs splits it per environment, and --items episodes takes the other reading. "
        "--items steps keeps both axes, as for several agents.",
        flags=["--items", likelier],
    )


def _lengths(column: Any, most: int = 50) -> list[int]:
    if not isinstance(column, SEQUENCES):
        return []
    return [(outline(item).shape or (-1,))[0] for item in list(column)[:most]]


def per_episode(columns: Mapping[Any, Any], count: int) -> list[dict[Any, Any]]:
    """A dict of `count` episodes for each key, as one dict for each episode."""
    flatten(columns)  # which refuses endless nesting
    return _split_first_axis(columns, count)


def _split_first_axis(value: Any, count: int) -> list[Any]:
    """What has no axis of episodes is given to each."""
    value = plain(value)
    if isinstance(value, Mapping):
        parts = {key: _split_first_axis(item, count) for key, item in value.items()}
        return [{key: own[number] for key, own in parts.items()} for number in range(count)]
    return list(value) if outline(value).shape[:1] == (count,) else [value] * count


def per_environment(
    columns: Mapping[Any, Any], shape: tuple[int, ...], recipe: Recipe, budget: Budget
) -> list[dict[Any, Any]]:
    """Columns of `shape` (steps, environments, ...) as one dict for each environment."""
    if len(shape) < 2:
        raise DataError("--items envs needs actions with an axis of environments.", "Leave the flag out.")
    runs: list[dict[Any, Any]] = [{} for _ in range(shape[1])]
    for key, column in columns.items():
        try:
            parts = {
                path: _split(path, value, shape, recipe, budget) for path, value in flatten({key: column})
            }
        except DataError as error:
            steps = plain(column)
            if isinstance(error, PastLimit) or folded(key) not in INFOS or not isinstance(steps, SEQUENCES):
                raise
            parts = {
                key: [[_own_info(step, n, len(runs), budget) for step in steps] for n in range(len(runs))]
            }
        for path, values in parts.items():
            for run, part in zip(runs, values, strict=True):
                run[path] = part
    return runs


def _split(path: str, value: Any, shape: tuple[int, ...], recipe: Recipe, budget: Budget) -> list[Any]:
    """Each environment's part of a column. What has no such axis is given to all."""
    if outline(value).shape[:1] not in ((shape[0],), (shape[0] + 1,)) or not recipe.needs(path):
        return [value] * shape[1]
    if isinstance(outline(value).leaf, bytes) and set(_lengths(value, len(value))) == {shape[1]}:  # pictures
        return list(zip(*map(plain, value), strict=True))
    try:
        values = to_array(value, budget)
    except PastLimit:
        raise
    except DataError as error:
        key = head_of(path)
        remedy = f"Add --drop {key} to go without it."
        raise DataError(error.cause, remedy, field=path, row=error.row, flags=["--drop", key]) from None
    return list(np.swapaxes(values, 0, 1)) if values.shape[1:2] == shape[1:2] else [values] * shape[1]


def _own_info(info: Any, number: int, count: int, budget: Budget, depth: int = 0) -> Any:
    """One environment's part of a step's info. In Gymnasium's, `_key` tells which of them have `key`."""
    if depth > MAX_NESTING:
        raise too_deep()
    budget.spend(256)
    if not isinstance(info := plain(info), Mapping):
        return info[number] if outline(info).shape[:1] == (count,) else info
    own = {text_of(key): _own_info(value, number, count, budget, depth + 1) for key, value in info.items()}
    masks = {
        key
        for key, value in own.items()
        if key[:1] == "_" and key[1:] in own and isinstance(value, bool | np.bool_)
    }
    return {
        key: value
        for key, value in own.items()
        if key not in masks and (f"_{key}" not in masks or own[f"_{key}"])
    }
