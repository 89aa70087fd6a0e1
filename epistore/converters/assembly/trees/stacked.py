"""Arrays with an axis for the episodes, `[episodes, steps, ...]`, or for environments after that of time."""

import numpy as np

from epistore.converters.assembly.keys.guessing import Held, content_lines
from epistore.converters.assembly.logs.padding import LENGTHS, MASKS, UNSURE_MASKS
from epistore.converters.assembly.trees.runs import Part, Reading, Run, action_of, field_names
from epistore.converters.containers.arrays.trees import Tree
from epistore.schemas.errors import DataError
from epistore.schemas.fields import role_of
from epistore.schemas.recipe import Recipe

_FEWEST_STEPS = 8  # a shorter axis is more likely one of agents, arms or colours
_SAMPLED = 16  # rows of each axis


def first_axis(run: Run, tree: Tree, recipe: Recipe) -> str:
    """What it holds: steps, episodes or, as `--items` calls the steps of several environments, envs."""
    action = action_of(run.parts, recipe)
    if action is None or len(action.shape) < 2 or not action.size:
        return "steps"
    if recipe.items:
        return recipe.items
    names = field_names([part.key for part in run.parts], recipe)
    count, steps = action.shape[:2]
    others = [part for part in run.parts if part.is_series and part is not action]
    timed = [part for part in others if _has_both_axes(part, count, steps)]
    is_known = any(role_of(names[part.key]) != "other" for part in others)
    essential = [part for part in others if role_of(names[part.key]) != "other"]
    if not is_known:
        essential = [part for part in others if len(part.shape) > 1]
    if not timed or any(part not in timed for part in essential):
        return "steps"
    has_flags = any(names[part.key] in ("done", "truncated") for part in timed)
    has_rewards = any(names[part.key] == "reward" for part in timed)
    vectors = [part for part in timed if len(part.shape) == 3]
    if not has_flags and not has_rewards:
        has_action_a_step = len(action.shape) > 2 or not action.dtype.startswith("float")
        if not has_action_a_step or not any(len(part.shape) in (3, 5) for part in timed):
            return "steps"
    is_short = steps < min(count, _FEWEST_STEPS)
    if is_short or (vectors and _is_smoother_along_first_axis(vectors[0], tree)):
        return "envs" if has_flags else "steps"
    return "episodes"


def by_axis(run: Run, tree: Tree, recipe: Recipe) -> Reading | None:
    """A run for each episode or environment, or None if the first axis is that of time alone."""
    kind, action = first_axis(run, tree, recipe), action_of(run.parts, recipe)
    if kind == "steps" or action is None:
        return None
    if kind == "envs" and not recipe.items:
        raise DataError(
            "the arrays look like [steps, environments, ...], but may be [episodes, steps, ...].",
            "Say which with --items envs or --items episodes.",
            details=content_lines([Held(part.key, part.dtype, part.shape) for part in run.parts]),
            flags=["--items", "envs"],
        )
    stem = f"{run.name}/" if run.name else ""
    if kind == "envs":
        return _environments(run, action, stem)
    count, steps = action.shape[:2]
    note = (
        "The arrays are read as [episodes, steps, ...]. If they are not, add --items steps or --items envs."
    )
    lengths = [steps] * count
    if padding := _padding(run, tree, count, steps):
        lengths = padding[1]
        note += f" The rows that '{padding[0]}' marks as padding are left out."
    own = [part for part in run.parts if part.shape[:1] == (count,) and not part.picture]
    runs = [
        Run(f"{stem}episode_{index}", run.home, [_episode(part, index, steps, length) for part in own])
        for index, length in enumerate(lengths)
    ]
    return Reading(runs, note)


def _has_both_axes(part: Part, count: int, steps: int) -> bool:
    return not part.picture and part.shape[:2] in ((count, steps), (count, steps + 1))


def _is_smoother_along_first_axis(part: Part, tree: Tree) -> bool:
    """What is observed changes less from step to step than from one episode to the next."""
    if min(part.shape[:2]) < 2 or part.steps or not part.dtype.startswith("float"):
        return False
    corner = tree.read(part.path, tuple(slice(0, min(side, _SAMPLED)) for side in part.shape[:2]))
    with np.errstate(all="ignore"):
        first, second = (np.abs(np.diff(corner, axis=axis)).mean() for axis in (0, 1))
    return bool(0 < first < second / 2)


def _padding(run: Run, tree: Tree, count: int, steps: int) -> tuple[str, list[int]] | None:
    """The array that tells how much of each episode's room is filled, and the lengths that it gives."""
    for part in run.parts:
        name = part.key.rpartition("/")[2].lower()
        if name in LENGTHS and part.shape == (count,) and part.is_series:
            lengths = part.read(tree)
            if not np.isin(lengths, np.arange(steps + 1)).all():
                cause = f"it has lengths that are not between 0 and the {steps:,} steps of the arrays."
                raise DataError(cause, "Mend it.", field=part.key)
            return part.key, lengths.astype(int).tolist()
        if name in MASKS and part.shape[:2] == (count, steps) and part.size == count * steps:
            valid = part.read(tree).reshape(count, steps) > 0.5
            lengths = valid.sum(axis=1)
            # A mask that is never full may be the opposite of done, which leaves out each last step.
            is_certain = lengths.max() == steps or name not in UNSURE_MASKS
            if is_certain and (valid == (np.arange(steps) < lengths[:, None])).all():
                return part.key, lengths.tolist()
    return None


def _episode(part: Part, index: int, steps: int, length: int) -> Part:
    shape = part.shape[1:]
    if shape[:1] in ((steps,), (steps + 1,)):
        shape = (shape[0] - steps + length, *shape[1:])
    is_absent = bool(shape) and any(start <= index < stop for start, stop in part.absent)
    return part._replace(shape=shape, before=(index,), absent=((0, shape[0]),) if is_absent else ())


def _environments(run: Run, action: Part, stem: str) -> Reading:
    steps, count = action.shape[:2]
    timed = [part for part in run.parts if part.shape[:1] in ((steps,), (steps + 1,))]

    def share(part: Part, index: int) -> Part:
        if part.shape[1:2] != (count,) or part.picture:  # such as a clock, which all have in common
            return part
        return part._replace(shape=(part.shape[0], *part.shape[2:]), after=(index,))

    runs = [Run(f"{stem}env_{i}", run.home, [share(part, i) for part in timed]) for i in range(count)]
    return Reading(runs, "The arrays are read as [steps, environments, ...], one environment after another.")
