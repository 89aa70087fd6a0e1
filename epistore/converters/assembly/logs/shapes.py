"""Finding the steps in whatever a file holds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from epistore.converters.assembly.logs import axes, keys, labelled, rows
from epistore.converters.assembly.logs.runs import Columns, Log, Run, merged, of_dict, of_list, under
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import (
    SEQUENCES,
    Unfit,
    brief,
    folded,
    outline,
    text_of,
    too_deep,
    transpose,
)
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.limits import MAX_NESTING
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import choices, listing, natural_key

_SAMPLES = 50
# What looking at one container costs of the budget, which ends a search among shared ones.
_VISIT_BYTES = 4096
_NUMBERED_PARTS = "Numbered keys are read as parts of each step. If they are not, add --items episodes."


class Finder:
    """`doubts` collects what could also have been read otherwise."""

    def __init__(self, recipe: Recipe, budget: Budget) -> None:
        self._recipe, self._budget = recipe, budget
        self.doubts: list[str] = []
        self.passed_over: list[str] = []  # the keys beside `--root`
        self._near: DataError | None = None  # why something that looks much like steps is none
        self._keys: list[str] = []

    def find(self, value: Any) -> Log:
        for level in filter(None, (self._recipe.root or "").split("/")):
            found = plain(value)
            entries = {text_of(k): v for k, v in found.items()} if isinstance(found, Mapping) else {}
            if level not in entries:
                raise UnrelatedFile(
                    f"it has no key '{level}', which --root names.", choices(level, list(entries))
                )
            value = entries.pop(level)
            self.passed_over += entries
        if log := self._log(value, 0, wanted=True):
            return log
        if self._keys:
            content = f"its keys are {listing(dict.fromkeys(self._keys), 12)}"
        else:
            content = f"it holds {brief(plain(value))}"
        raise self._near or UnrelatedFile(
            f"there are no steps with an action and an observation or reward: {content}.",
            "If they have other names, say so with --map, such as --map u=action --map x=obs.",
        )

    def _log(self, value: Any, depth: int, wanted: bool = False) -> Log | None:
        """`wanted` is for where steps are expected, so that rows of a wrong width are an error."""
        value = self._enter(value, depth)
        if isinstance(value, Mapping):
            found = keys.roles(value, self._recipe)
            if log := self._labelled_log(value, found, depth):
                return log
            if not keys.holds_steps(found):
                self._note_keys(value, found)
                return self._log_within(value, depth)
            if outline(found["action"], True).shape and not self._is_one_step(found):
                return self._columns_log("one dict of arrays", value)
            return self._log([value], depth + 1) if "obs" in found else None
        if not (samples := self._samples(value)):
            return None
        if run := self._tuple_of_columns(value):
            return self._columns_log(f"a {run.words}", run.columns(value))
        if self._recipe.items != "episodes" and (run := self._steps(samples, wanted)):
            return self._steps_log(f"a list of {run.words}", run, value)
        if run := self._episodes(samples, depth, wanted):
            return self._listed("a list", run, [(f"episode_{i}", item) for i, item in enumerate(value)])
        if isinstance(samples[0], SEQUENCES) and self._log(samples[0], depth + 1):  # batches of episodes
            self._budget.spend(_VISIT_BYTES * sum(len(batch) for batch in map(_as_list, value)))
            return self._log([item for batch in value for item in _as_list(batch)], depth + 1)
        return None

    def _steps_log(self, words: str, run: Run, value: Any) -> Log:
        if self._recipe.items == "envs":
            return self._columns_log(words, run.columns(value))
        return Log(words, run, [("the file", value)], False)

    def _labelled_log(self, table: Columns, found: Mapping[str, Any], depth: int) -> Log | None:
        """A table as pandas writes it, with a row for each step or for each episode."""
        if self._recipe.items != "episodes" and (run := self._labelled_steps(table, found)):
            return self._steps_log(f"a table of {run.words}", run, table)
        if labelled.is_split(table) and (log := self._log(labelled.split_records(table), depth + 1)):
            log.beside = {text_of(key): item for key, item in table.items() if key != "data"}
            return log
        if not labelled.are_columns_by_label(found):
            return None
        lengths = {outline(actions).shape[:1] for actions in found["action"].values()}
        if self._recipe.items == "episodes" or len(lengths) > 1:
            return self._log_within(labelled.turned(table, self._recipe), depth)
        self.doubts.append(_NUMBERED_PARTS)
        return None

    def _labelled_steps(self, table: Columns, found: Mapping[str, Any]) -> Run | None:
        """The layout of a dict that has a step for each label."""
        self._budget.spend(8 * labelled.cells(table, found))  # rows may be shared, and are copied
        return labelled.layout(
            table, found, self._recipe, lambda items: self._steps(self._samples(items), False), self.doubts
        )

    def _log_within(self, table: Columns, depth: int) -> Log | None:
        entries = {text_of(key): value for key, value in table.items()}
        logs = {k: log for k, v in entries.items() if (log := self._log(v, depth + 1, folded(k) == "data"))}
        beside = {key: value for key, value in entries.items() if key not in logs}
        if len(logs) == 1:
            ((key, log),) = logs.items()
            log.words = f"{log.words}, under '{key}'"
            log.beside = merged(log.beside, beside, "outer_")
            return log
        if not logs:
            return None
        numbered = all(any(c.isdigit() for c in key) for key in logs)
        names = sorted(logs, key=natural_key) if numbered else list(logs)
        samples = self._samples([entries[name] for name in names])
        if (numbered or self._recipe.items == "episodes") and (run := self._episodes(samples, depth, False)):
            if self._recipe.items is None and labelled.look_like_steps(samples, self._recipe):
                self.doubts.append(
                    "Each dict is read as an episode, going by its key, but has one reward or flag as a "
                    "step does. If they are steps, save them as a list; if not, add --items episodes."
                )
            # A numbered entry that looks like no episode is a bad one, not something beside them.
            stems = {key.rstrip("0123456789") for key in logs}
            names += [key for key in beside if key[-1:].isdigit() and key.rstrip("0123456789") in stems]
            log = self._listed("a dict", run, [(name, entries[name]) for name in names])
            log.beside = {key: value for key, value in beside.items() if key not in names}
            return log
        raise DataError(
            f"it has steps under several keys: {listing(logs)}.",
            f"Choose one, such as --root {names[0]}, or take each as an episode with --items episodes.",
        )

    def _steps(self, samples: list[Any], wanted: bool) -> Run | None:
        """The layout of a list whose items are single steps."""
        dicts = [sample for sample in samples if isinstance(sample, Mapping)]
        tables = [keys.roles(sample, self._recipe) for sample in dicts]
        if steps := [found for found in tables if keys.holds_steps(found)]:
            if self._are_tables(steps):
                return None
            return Run("step dicts", transpose) if self._are_steps(steps) else None
        if tuples := _most(samples, rows.is_tuple):
            usual = Counter(map(len, tuples)).most_common(1)[0][0]
            tuples = [step for step in tuples if len(step) == usual]
            if all(outline(item, True).shape not in ((), (1,)) for item in tuples[0]) and len(tuples[0]) > 2:
                return None  # every place is an array: these are episodes
            if not wanted and len(tuples[0]) < 3:
                return None
            try:
                names = rows.tuple_names(tuples, self._recipe)
            except DataError as error:
                self._near = self._near or (error if len(tuples[0]) > 2 or self._recipe.map else None)
                return None
            return Run(f"tuples ({', '.join(names)})", partial(rows.tuple_columns, names=names), places=names)
        if flat := _most([rows.unwrapped(sample) for sample in samples], rows.is_row):
            layout = self._recipe.row_widths
            if wanted or any(len(row) == sum(layout.values()) for row in flat):
                words = ", ".join(f"{width} {name}" for name, width in layout.items())
                return Run(f"flat rows ({words})", rows.row_columns, flat_rows=True)
        if dicts:
            self._note_keys(dicts[0], tables[0])
        return None

    def _episodes(self, samples: list[Any], depth: int, wanted: bool) -> Run | None:
        """The layout of the items of a list, if each is a run of steps."""
        for sample in samples[:3]:
            sample = self._enter(sample, depth + 1)
            if not isinstance(sample, Mapping):
                inner = self._samples(sample)
                if rows.is_tuple(sample) and not all(outline(item, True).shape for item in sample):
                    inner = [item for item in inner if isinstance(item, Mapping)]  # or it is a transition
                if run := self._tuple_of_columns(sample) or (inner and self._steps(inner, wanted)):
                    return run._replace(columns=partial(of_list, run.columns))
            elif run := self._labelled_steps(sample, found := keys.roles(sample, self._recipe)):
                return run
            elif keys.holds_steps(found):
                return Run("dict of arrays", of_dict)
            else:
                for key, value in sample.items():
                    if run := self._episodes([value], depth + 1, folded(key) == "data"):
                        return run._replace(
                            words=f"{run.words} under '{key}'", columns=partial(under, key, run)
                        )
        return None

    def _tuple_of_columns(self, value: Any) -> Run | None:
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
            self._near = self._near or error
            return None
        return Run(f"tuple of arrays ({', '.join(names)})", partial(rows.named_columns, names))

    def _columns_log(self, words: str, columns: Columns) -> Log:
        found, run = keys.roles(columns, self._recipe), Run("dict of arrays", of_dict)
        shape = outline(found.get("action"), True).shape
        reading = self._recipe.items or ("steps" if not shape else axes.first_axis(found, self._budget))
        if reading == "steps":
            return Log(f"{words} over all steps", run, [("the file", columns)], False)
        self._budget.spend(_VISIT_BYTES * sum(shape[:2]))
        if reading == "envs":
            parts = axes.per_environment(columns, shape, self._recipe, self._budget)
            return Log(
                f"{words}, split per environment", run, [(f"env_{i}", p) for i, p in enumerate(parts)], True
            )
        parts = axes.per_episode(columns, shape[0])
        return Log(f"{words}, by episode", run, [(f"episode_{i}", p) for i, p in enumerate(parts)], True)

    def _listed(self, container: str, run: Run, items: list[tuple[str, Any]]) -> Log:
        self._budget.spend(_VISIT_BYTES * len(items))
        kind = f"a {run.words}" if run.words.startswith(("dict of", "tuple of")) else f"a list of {run.words}"
        return Log(f"{container} of episodes, each {kind}", run, items, True)

    def _are_steps(self, found: list[dict[str, Any]]) -> bool:
        if self._recipe.items in ("steps", "envs"):
            return True
        is_step, certain = keys.step_or_episode(found)
        if not certain and outline(found[0]["action"], True).shape[:1] != (1,):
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
        self.doubts.append(_NUMBERED_PARTS)
        return False

    def _is_one_step(self, found: dict[str, Any]) -> bool:
        scalars = [outline(found[role]).shape for role in ("reward", "done") if role in found]
        return bool(scalars) and not any(scalars) and keys.step_or_episode([found]).is_step

    def _note_keys(self, table: Columns, found: Mapping[str, Any]) -> None:
        names = [text_of(key) for key in islice(table, 20)]
        self._keys = (self._keys + names)[:40]
        if "action" not in found and "obs" in found and len(found) > 1 and outline(found["obs"], True).shape:
            self._near = DataError(
                f"it has no action, only: {listing(names, 12)}.", "Name it with --map KEY=action."
            )

    def _enter(self, value: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise too_deep()
        if isinstance(value := plain(value), (Mapping, *SEQUENCES)):
            self._budget.spend(_VISIT_BYTES)
        return value

    @staticmethod
    def _samples(value: Any) -> list[Any]:
        """The first items of a list that have any content."""
        if not isinstance(value, SEQUENCES) and getattr(value, "ndim", 0) < 2:
            return []
        items = (plain(item) for item in islice(value, 20 * _SAMPLES) if not isinstance(item, Unfit))
        return list(islice((item for item in items if not isinstance(item, SEQUENCES) or item), _SAMPLES))


def _most(samples: list[Any], test: Callable[[Any], bool]) -> list[Any]:
    passing = list(filter(test, samples))
    return passing if 2 * len(passing) >= len(samples) else []


def _as_list(value: Any) -> Sequence[Any]:
    return found if isinstance(found := plain(value), SEQUENCES) else [value]
