"""Arrays whose first two axes are episodes and steps, or steps and environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from epistore.converters.budget import Budget
from epistore.converters.inert import plain
from epistore.converters.values import SEQUENCES, flatten, outline, to_array
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe


def first_axis(found: Mapping[str, Any], budget: Budget) -> str:
    """What lies along the first axis of a dict of columns, given by its `roles`: steps, episodes or envs."""
    shapes = {role: outline(value, True).shape for role, value in found.items()}
    action, scalars = shapes["action"], [role for role in ("done", "reward") if role in shapes]
    lengths = [_lengths(found[role]) for role in ("action", *scalars[-1:])]
    if len(set(lengths[0])) > 1 and lengths[0] == lengths[-1] and (scalars or len(action) > 2):
        return "episodes"
    if (
        len(action) < 2
        or action[1] == 1
        or shapes.get("obs", action)[1:2] not in (action[1:2], (action[1] + 1,))
    ):
        return "steps"
    if not (all(shapes[role][:2] == action[:2] for role in scalars) if scalars else len(action) > 2):
        return "steps"
    if "done" in found and (done := to_array(found["done"], budget)).dtype != object:
        done = done.reshape(*action[:2], -1).max(2, initial=0) > 0.5
        for reading, flags in (("episodes", done), ("envs", done.T)):
            if flags[:, -1].all() and not flags[:, :-1].any():
                return reading
    raise two_axes(*action[:2])


def two_axes(first: int, second: int) -> DataError:
    return DataError(
        f"its steps lie along two axes, of {first:,} and {second:,}. That can be {first:,} steps in each of "
        f"{second:,} environments, or {first:,} episodes of {second:,} steps.",
        "Say which: --items envs splits it per environment, and --items episodes takes the other reading. "
        "--items steps keeps both axes, as for several agents.",
    )


def _lengths(column: Any) -> list[int]:
    if not isinstance(column, SEQUENCES):
        return []
    return [(outline(item).shape or (-1,))[0] for item in list(column)[:50]]


def per_episode(columns: Mapping[Any, Any], count: int) -> list[dict[Any, Any]]:
    """A dict of `count` episodes for each key, as one dict for each episode."""

    def part(value: Any, number: int) -> Any:
        if isinstance(value, Mapping):
            return {key: part(item, number) for key, item in value.items()}
        return value[number] if outline(value).shape[:1] == (count,) else value

    flatten(columns)  # which refuses endless nesting

    def opened(value: Any) -> Any:
        value = plain(value)
        return {key: opened(item) for key, item in value.items()} if isinstance(value, Mapping) else value

    whole = opened(columns)
    return [part(whole, number) for number in range(count)]


def per_environment(
    columns: Mapping[Any, Any], shape: tuple[int, ...], recipe: Recipe, budget: Budget
) -> list[dict[Any, Any]]:
    """Columns of `shape` (steps, environments, ...) as one dict for each environment."""
    if len(shape) < 2:
        raise DataError("--items envs needs actions with an axis of environments.", "Leave the flag out.")
    runs: list[dict[Any, Any]] = [{} for _ in range(shape[1])]
    for path, value in flatten(columns):
        parts = [value] * len(runs)
        if outline(value).shape[:1] in ((shape[0],), (shape[0] + 1,)) and recipe.needs(path):
            try:
                values = to_array(value, budget)
            except DataError as error:
                head = path.partition("/")[0]
                raise DataError(
                    error.cause, f"Add --drop {head} to go without it.", field=path, row=error.row
                ) from None
            parts = (
                list(np.swapaxes(values, 0, 1)) if values.shape[1:2] == shape[1:2] else [values] * len(runs)
            )
        for run, part in zip(runs, parts, strict=True):
            run[path] = part
    return runs
