"""How the items of a list are laid out, as single steps or as runs of them."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from epistore.converters.assembly.logs import keys, labelled, rows
from epistore.converters.assembly.logs.misses import Misses
from epistore.converters.assembly.logs.runs import Columns, Run, of_dict, of_list, under
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import (
    SEQUENCES,
    Unfit,
    deep_outline,
    folded,
    outline,
    too_deep,
    transpose,
)
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_NESTING
from epistore.schemas.recipe import Recipe

_SAMPLES = 50
# What looking at one container costs of the budget, which ends a search among shared ones.
VISIT_BYTES = 4096
NUMBERED_PARTS = "Numbered keys are read as parts of each step. If they are not, add --items episodes."


class Layouts:
    """`doubts` collects what could also have been read otherwise, and `misses` what could not be read."""

    def __init__(self, recipe: Recipe, budget: Budget, doubts: list[str], misses: Misses) -> None:
        self._recipe = recipe
        self._budget = budget
        self.doubts = doubts
        self._misses = misses

    def steps(self, samples: list[Any], wanted: bool) -> Run | None:
        """The layout of a list whose items are single steps."""
        dicts = [sample for sample in samples if isinstance(sample, Mapping)]
        tables = [keys.roles(sample, self._recipe) for sample in dicts]
        if steps := [found for found in tables if keys.holds_steps(found) or keys.is_step_with_word(found)]:
            if self._are_tables(steps):
                return None
            return Run("step dicts", transpose) if self._are_steps(steps, dicts[0]) else None
        if tuples := _most(samples, rows.is_tuple):
            usual = Counter(map(len, tuples)).most_common(1)[0][0]
            tuples = [step for step in tuples if len(step) == usual]
            if all(deep_outline(item).shape not in ((), (1,)) for item in tuples[0]) and len(tuples[0]) > 2:
                return None  # every place is an array: these are episodes
            if not wanted and len(tuples[0]) < 3:
                return None
            try:
                names = rows.tuple_names(tuples, self._recipe)
            except DataError as error:
                if len(tuples[0]) > 2 or self._recipe.map:
                    self._misses.near = self._misses.near or error
                return None
            return Run(f"tuples ({', '.join(names)})", partial(rows.tuple_columns, names=names), places=names)
        if flat := _most([rows.unwrapped(sample) for sample in samples], rows.is_row):
            layout = self._recipe.row_widths
            if wanted or any(len(row) == sum(layout.values()) for row in flat):
                words = ", ".join(f"{width} {name}" for name, width in layout.items())
                return Run(f"flat rows ({words})", rows.row_columns, flat_rows=True)
        if dicts:
            self._misses.note(dicts[0], tables[0], len(dicts))
        return None

    def episodes(self, samples: list[Any], depth: int, wanted: bool) -> Run | None:
        """The layout of the items of a list, if each is a run of steps."""
        for sample in samples[:3]:
            sample = self.enter(sample, depth + 1)
            if not isinstance(sample, Mapping):
                inner = first_items(sample)
                if rows.is_tuple(sample) and not all(deep_outline(item).shape for item in sample):
                    inner = [item for item in inner if isinstance(item, Mapping)]  # or it is a transition
                if run := self.tuple_of_columns(sample) or (inner and self.steps(inner, wanted)):
                    return run._replace(columns=partial(of_list, run.columns))
            elif run := self.labelled_steps(sample, found := keys.roles(sample, self._recipe)):
                return run
            elif keys.holds_steps(found):
                return Run("dict of arrays", of_dict)
            else:
                for key, value in sample.items():
                    if run := self.episodes([value], depth + 1, folded(key) == "data"):
                        return run._replace(
                            words=f"{run.words} under '{key}'", columns=partial(under, key, run)
                        )
        return None

    def labelled_steps(self, table: Columns, found: Mapping[str, Any]) -> Run | None:
        """The layout of a dict that has a step for each label."""
        self._budget.spend(8 * labelled.cells(table, found))  # rows may be shared, and are copied
        return labelled.layout(
            table, found, self._recipe, lambda items: self.steps(first_items(items), False), self.doubts
        )

    def tuple_of_columns(self, value: Any) -> Run | None:
        if not isinstance(value, SEQUENCES) or not 2 < len(value) <= rows.MAX_TUPLE:
            return None
        columns = [plain(column) for column in value]
        if not all(
            isinstance(column, (np.ndarray, *SEQUENCES)) and outline(column).shape for column in columns
        ):
            return None
        lengths = [len(column) for column in columns]
        rows_alike = len({outline(column).shape[1:] for column in columns}) == 1
        if not 0 < max(lengths) - 1 <= min(lengths) or rows_alike:
            return None
        try:
            names = rows.tuple_names(
                list(islice(zip(*columns, strict=False), _SAMPLES)) or [value], self._recipe
            )
        except DataError as error:
            self._misses.near = self._misses.near or error
            return None
        return Run(f"tuple of arrays ({', '.join(names)})", partial(rows.named_columns, names))

    def _are_steps(self, found: list[dict[str, Any]], first: Columns) -> bool:
        if self._recipe.items in ("steps", "envs"):
            return True
        is_step, certain = keys.step_or_episode(found)
        length = deep_outline(found[0]["action"]).shape[:1]
        if not certain and length != (1,) and not (is_step and keys.has_one_picture(first, length)):
            taken, other = ("a step", "episodes") if is_step else ("an episode", "steps")
            self.doubts.append(
                f"Each dict is read as {taken}, but the shapes also fit {other}: if so, add --items {other}."
            )
        return is_step

    def _are_tables(self, found: list[dict[str, Any]]) -> bool:
        """Numbered keys under each name are an episode's steps, or a step's agents, who stay the same."""
        if self._recipe.items is not None or not all(map(labelled.are_columns_by_label, found)):
            return False
        if len({frozenset(roles["action"]) for roles in found}) > 1:
            return True
        self.doubts.append(NUMBERED_PARTS)
        return False

    def enter(self, value: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise too_deep()
        if isinstance(value := plain(value), (Mapping, *SEQUENCES)):
            self._budget.spend(VISIT_BYTES)
        return value


def first_items(value: Any) -> list[Any]:
    """The first items of a list that have any content."""
    if not isinstance(value, SEQUENCES) and getattr(value, "ndim", 0) < 2:
        return []
    items = (plain(item) for item in islice(value, 20 * _SAMPLES) if not isinstance(item, Unfit))
    return list(islice((item for item in items if not isinstance(item, SEQUENCES) or item), _SAMPLES))


def _most(samples: list[Any], test: Callable[[Any], bool]) -> list[Any]:
    passing = list(filter(test, samples))
    return passing if 2 * len(passing) >= len(samples) else []
