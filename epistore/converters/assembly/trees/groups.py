"""Which groups of a tree are episodes, going by what they hold and not by what they are called."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from epistore.converters.assembly.keys.naming import store_names, usual_name
from epistore.converters.assembly.trees.numbered import is_episode_number
from epistore.converters.assembly.trees.runs import (
    Part,
    Reading,
    Run,
    action_key,
    action_of,
    ancestors,
    field_names,
    parent_of,
)
from epistore.converters.containers.arrays.trees import Contents
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Ints
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import listing, natural_key

# Groups that are alike because they record parts of one scene, at the same time.
_DEVICE = re.compile(
    r"((left|right|robot|arm|hand|gripper|leader|follower|master|puppet|agent|player|cam|camera|sensor)s?[_-]?)+"
    r"\d{0,2}",
    re.IGNORECASE,
)
_STEP = re.compile(r"(step|timestep|frame|transition|t)[_-]?\d+", re.IGNORECASE)
_SPLITS = ("train", "training", "val", "valid", "validation", "eval", "test", "testing")


def by_groups(contents: Contents, recipe: Recipe) -> Reading:
    """A run for each group that is an episode, or else one for the whole tree."""
    outline = _Outline(contents, recipe)
    runs = [outline.run(home) for home in outline.episodes("")]
    if [run.home for run in runs] == [""]:
        return Reading(runs, "Read as arrays over all steps.")
    like = listing([run.name for run in runs[:1]])
    if _are_steps(runs, recipe):
        note = f"Each group such as {like} is read as one step. If they are episodes, add --items episodes."
        return Reading(_joined_steps(runs), note)
    return Reading(runs, f"Each group such as {like} is read as an episode, in the order of their names.")


def splits_of(homes: Sequence[str]) -> dict[str, Ints]:
    """The episodes under groups such as `train` and `test`, if there are several such."""
    members: dict[str, list[int]] = defaultdict(list)
    for episode, home in enumerate(homes):
        if name := next((level for level in home.lower().split("/") if level in _SPLITS), None):
            members[name].append(episode)
    return {name: np.array(own) for name, own in members.items()} if len(members) > 1 else {}


class _Outline:
    def __init__(self, contents: Contents, recipe: Recipe) -> None:
        self._recipe = recipe
        self._groups: dict[str, list[str]] = defaultdict(list)  # the groups within each
        self._parts: dict[str, list[Part]] = defaultdict(list)  # the arrays under each, at any depth
        self._faults: dict[str, DataError] = {}
        self._acting: set[str] = set()  # groups with an action at their first level, and their ancestors
        self._known: dict[tuple[str, ...], bool] = {}
        for node in contents.nodes:
            if node.dtype is None:
                self._groups[parent_of(node.path)].append(node.path)
            elif node.shape is not None:
                for home in ancestors(parent_of(node.path)):
                    self._parts[home].append(Part.of(node, node.path[len(home) :].lstrip("/")))
        for path, fault in contents.faults.items():
            self._groups[parent_of(path)].append(path)
            self._faults |= dict.fromkeys(ancestors(path)[1:], fault)
        for home in list(self._parts):
            if self._has_action(home):
                self._acting.update(ancestors(home))

    def run(self, home: str) -> Run:
        return Run(home, home, self._parts[home], self._faults.get(home))

    def episodes(self, home: str) -> list[str]:
        """The groups under `home` that are episodes, or else `home` itself."""
        if self._has_action(home):
            return [home]
        groups = sorted(self._groups[home], key=natural_key)
        inner = {group: self.episodes(group) for group in groups if not _is_part_of_episode(group)}
        chosen = self._acting.intersection(inner) if self._acting else self._alike(home, inner)
        patterns = set(map(_pattern, chosen))  # a group that is named like the others and empty is a fault
        found = [path for group in inner if _pattern(group) in patterns for path in inner[group]]
        is_wrapper = len(found) == 1 and found[0] in inner and not _is_numbered(found[0])
        return [home] if is_wrapper or not found else found

    def _alike(self, home: str, inner: dict[str, list[str]]) -> set[str]:
        """Where no action tells: groups that are numbered or repeat each other, if little else is left."""
        keys = {group: frozenset(part.key for part in self._parts[group]) for group in inner}
        keys = {group: own for group, own in keys.items() if not all(map(is_episode_number, own))}  # `qpos/0`
        counts = Counter(keys.values())
        chosen = {
            group
            for group, own in keys.items()
            if inner[group] != [group] or _is_numbered(group) or counts[own] > 1
        }
        inside = sum(part.size for group in chosen for part in self._parts[group])
        return chosen if inside >= 0.9 * sum(part.size for part in self._parts[home]) else set()

    def _has_action(self, home: str) -> bool:
        keys = tuple(part.key for part in self._parts[home] if part.dtype != TEXT)
        if keys not in self._known:
            names = store_names(keys, self._recipe.mapping)
            self._known[keys] = action_key(names, self._recipe) is not None
        return self._known[keys]


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _pattern(path: str) -> str:
    return re.sub(r"\d+", "#", _name(path))


def _is_numbered(path: str) -> bool:
    return "#" in _pattern(path)


def _is_part_of_episode(path: str) -> bool:
    return bool(usual_name(_name(path)) or _DEVICE.fullmatch(_name(path)))


def _are_steps(runs: Sequence[Run], recipe: Recipe) -> bool:
    """Whether each group holds one action, and not a series of them."""
    if recipe.items:
        return recipe.items == "steps"
    first = runs[0]
    if _STEP.fullmatch(_name(first.home)) and all(len(part.shape) != 2 for part in first.parts):
        return True
    action = action_of(first.parts, recipe)
    if action is None or len(action.shape) > 1:
        return False
    if not action.shape:
        return True
    if len({part.shape for run in runs for part in run.parts if part.key == action.key}) > 1:
        return False
    names = field_names([part.key for part in first.parts], recipe)
    others = [part for part in first.parts if part.is_series and part is not action]
    fitting = [part for part in others if part.shape[0] - action.shape[0] in (0, 1)]
    if any(len(part.shape) > 1 or names[part.key] in ("reward", "done") for part in fitting):
        return False
    has_one_reward = any(not part.shape and names[part.key] == "reward" for part in first.parts)
    return has_one_reward or (bool(others) and not fitting)


def _joined_steps(steps: Sequence[Run]) -> list[Run]:
    """A run for each group that holds steps."""
    by_parent: dict[str, list[Run]] = defaultdict(list)
    for step in steps:
        by_parent[parent_of(step.home)].append(step)
    return [_joined(home, own) for home, own in by_parent.items()]


def _joined(home: str, steps: Sequence[Run]) -> Run:
    def form(step: Run) -> set[tuple[str, str, tuple[int, ...]]]:
        return {(part.key, part.dtype, part.shape) for part in step.parts}

    first = steps[0]
    for step in steps:
        if step.fault:
            return Run(home, home, [], step.fault)
        if differing := sorted({key for key, _, _ in form(step) ^ form(first)}):
            cause = f"the steps {first.home} and {step.home} differ in {listing(differing)}."
            return Run(home, home, [], DataError(cause, "Save the same arrays at every step."))
    parts = [
        part._replace(
            shape=(len(steps), *part.shape),
            absent=(),
            steps=tuple(f"{step.home}/{part.key}" for step in steps),
        )
        for part in first.parts
    ]
    return Run(home, home, parts)
