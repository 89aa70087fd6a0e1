"""Runs of steps: where their arrays lie in a tree, and what each array is."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.keys.naming import names_counter, store_names, usual_name
from epistore.converters.containers.arrays.hdf5_nodes import Node
from epistore.converters.containers.arrays.hdf5_storage import Rows
from epistore.converters.containers.arrays.trees import Tree
from epistore.converters.containers.media.pictures import Picture
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Ints
from epistore.schemas.recipe import Recipe, matches

_SPAN_VALUES = 1 << 16


class Part(NamedTuple):
    """One array of a run. `key` is what `--map` calls it, and `shape` is that of the run's share of it."""

    key: str
    path: str
    dtype: str
    shape: tuple[int, ...]
    picture: Picture | None = None  # set where each row is a JPEG or PNG
    absent: tuple[Rows, ...] = ()
    before: tuple[int, ...] = ()  # the run's place on an axis before that of time
    after: tuple[int, ...] = ()  # or on one after it
    steps: tuple[str, ...] = ()  # the path of each row, where every step has an array of its own
    picks: Ints | None = None  # the run's rows, in rising order, where those of other runs lie between

    @classmethod
    def of(cls, node: Node, key: str) -> "Part":
        return cls(key, node.path, str(node.dtype), node.shape or (), node.picture, node.absent)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_series(self) -> bool:
        """Whether it has rows of numbers."""
        return bool(self.shape) and self.dtype != TEXT

    @property
    def may_count_steps(self) -> bool:
        """Whether it is one number a row, under a name such as `index`."""
        return math.prod(self.shape[1:]) == 1 and names_counter(self.key)

    def row(self, index: int) -> "Part":
        """What lies at one place of the first axis."""
        return self._replace(shape=self.shape[1:], before=(*self.before, index))

    def picked(self, rows: Ints) -> "Part":
        spans = [tuple(rows.searchsorted(span).tolist()) for span in self.absent]
        absent = tuple((start, stop) for start, stop in spans if start < stop)
        return self._replace(shape=(len(rows), *self.shape[1:]), absent=absent, picks=rows)

    def read(self, tree: Tree, rows: Rows | None = None) -> Array:
        """Some rows, or all of it."""
        if not self.shape:
            return tree.read(self.path, self.before)
        chosen = slice(*(rows or (0, self.shape[0])))
        if self.picks is not None:
            return self._replace(picks=None)._gathered(tree, self.picks[chosen])
        if self.steps:
            return np.array([tree.read(path, ()) for path in self.steps[chosen]])
        return tree.read(self.path, (*self.before, chosen, *self.after), encoded=self.picture is not None)

    def _gathered(self, tree: Tree, rows: Ints) -> Array:
        """Rows that lie close are read as one span, since each read has its cost."""
        if not len(rows):
            return self.read(tree, (0, 0))
        spans = rows // max(1, _SPAN_VALUES // max(1, math.prod(self.shape[1:])))
        groups = np.split(rows, np.flatnonzero(np.diff(spans)) + 1)
        return np.concatenate([self.read(tree, (int(g[0]), int(g[-1]) + 1))[g - g[0]] for g in groups])


class Run(NamedTuple):
    """An episode, or several end to end. `home` is the group that holds it."""

    name: str
    home: str
    parts: list[Part]
    fault: DataError | None = None


class Reading(NamedTuple):
    """The runs of a tree, and the sentence that says how they were found."""

    runs: list[Run]
    note: str


def field_names(keys: Sequence[str], recipe: Recipe) -> dict[str, str]:
    """The usual names count at the first level, and in the one group that holds the actions."""
    names = dict(_store_names(tuple(keys), tuple(recipe.mapping.items())))
    holders = set() if action_key(names, recipe) else {_holder(key) for key in keys} - {""}
    if len(holders) == 1:
        prefix = holders.pop()
        inner = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
        for key, name in store_names(inner).items():
            if names[prefix + key] == prefix + key and usual_name(key.partition("/")[0]):
                names[prefix + key] = name
    return {key: name.replace("obs/images/", "obs/", 1) for key, name in names.items()}


@functools.lru_cache(maxsize=64)  # every run of a file asks the same, several times
def _store_names(keys: tuple[str, ...], given: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return store_names(keys, dict(given))


def _holder(key: str) -> str:
    """The groups above the level of a key that is called action, with a slash after each."""
    levels = key.split("/")
    depth = next((depth for depth, level in enumerate(levels) if usual_name(level) == "action"), 0)
    return "".join(f"{level}/" for level in levels[:depth])


def action_key(names: dict[str, str], recipe: Recipe) -> str | None:
    """The key of the action, or of a part of it."""
    for wanted in ("action", *recipe.action_keys):
        for key, name in names.items():
            if matches(wanted, name, key):
                return key
    return None


def action_of(parts: Iterable[Part], recipe: Recipe) -> Part | None:
    """The array that tells the steps."""
    numeric = {part.key: part for part in parts if part.dtype != TEXT}
    names = field_names(list(numeric), recipe)
    ranked = sorted(names, key=lambda key: action_rank(numeric[key], names[key], recipe))
    key = action_key({key: names[key] for key in ranked}, recipe)
    return None if key is None else numeric[key]


def action_rank(part: Part, name: str, recipe: Recipe) -> tuple[bool, ...]:
    """Lowest for the part that best tells the steps: a wanted one with values that is no counter."""
    is_named, is_needed = recipe.is_action_key(name, part.key), recipe.needs(name, part.key)
    return not is_named, not is_needed, not part.size, part.may_count_steps


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> list[str]:
    """From the root to the path itself."""
    levels = path.split("/") if path else []
    return ["/".join(levels[:depth]) for depth in range(len(levels) + 1)]
