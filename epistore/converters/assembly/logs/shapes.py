"""Finding the steps in whatever a file holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from epistore.converters.assembly.logs import axes, keys, labelled, pairs
from epistore.converters.assembly.logs.layouts import NUMBERED_PARTS, VISIT_BYTES, Layouts, first_items
from epistore.converters.assembly.logs.misses import Misses
from epistore.converters.assembly.logs.runs import Columns, Log, Run, merged, of_dict
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.values import (
    SEQUENCES,
    deep_outline,
    folded,
    outline,
    text_of,
)
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import choices, listing, natural_key


class Finder:
    """`doubts` collects what could also have been read otherwise."""

    def __init__(self, recipe: Recipe, budget: Budget) -> None:
        self._recipe, self._budget = recipe, budget
        self.doubts: list[str] = []
        self.passed_over: list[str] = []  # the keys beside `--root`
        self._trail: list[str] = []  # the keys that lead to where the search is
        self._misses = Misses(recipe)
        self._layouts = Layouts(recipe, budget, self.doubts, self._misses)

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
        log = self._log(value, 0, wanted=True)
        if log is None or (log.listed and log.run.flat_rows):  # a pair of vectors looks like two flat rows
            log = pairs.find(value, self._recipe, self.doubts) or log
        if log is None:
            raise self._misses.error(value)
        return log

    def _log(self, value: Any, depth: int, wanted: bool = False) -> Log | None:
        """`wanted` is for where steps are expected, so that rows of a wrong width are an error."""
        value = self._layouts.enter(value, depth)
        if isinstance(value, Mapping):
            found = keys.roles(value, self._recipe)
            if log := self._labelled_log(value, found, depth):
                return log
            if not keys.holds_steps(found):
                self._misses.note(value, found)
                return self._log_within(value, depth)
            if deep_outline(found["action"]).shape and not self._is_one_step(found):
                return self._columns_log("one dict of arrays", value)
            return self._log([value], depth + 1) if "obs" in found else None
        if not (samples := first_items(value)):
            return None
        if run := self._layouts.tuple_of_columns(value):
            return self._columns_log(f"a {run.words}", run.columns(value))
        if self._recipe.items != "episodes" and (run := self._layouts.steps(samples, wanted)):
            return self._steps_log(f"a list of {run.words}", run, value)
        if run := self._layouts.episodes(samples, depth, wanted):
            return self._listed("a list", run, [(f"episode_{i}", item) for i, item in enumerate(value)])
        if isinstance(samples[0], SEQUENCES) and self._log(samples[0], depth + 1):  # batches of episodes
            self._budget.spend(VISIT_BYTES * sum(len(batch) for batch in map(_as_list, value)))
            return self._log([item for batch in value for item in _as_list(batch)], depth + 1)
        return None

    def _steps_log(self, words: str, run: Run, value: Any) -> Log:
        if self._recipe.items == "envs":
            return self._columns_log(words, run.columns(value))
        return Log(words, run, [("the file", value)], False)

    def _labelled_log(self, table: Columns, found: Mapping[str, Any], depth: int) -> Log | None:
        """A table as pandas writes it, with a row for each step or for each episode."""
        if self._recipe.items != "episodes" and (run := self._layouts.labelled_steps(table, found)):
            return self._steps_log(f"a table of {run.words}", run, table)
        if labelled.is_split(table) and (log := self._log(labelled.split_records(table), depth + 1)):
            log.beside = {text_of(key): item for key, item in table.items() if key != "data"}
            return log
        if not labelled.are_columns_by_label(found):
            return None
        lengths = {outline(actions).shape[:1] for actions in found["action"].values()}
        if self._recipe.items == "episodes" or len(lengths) > 1:
            return self._log_within(labelled.turned(table, self._recipe), depth)
        self.doubts.append(NUMBERED_PARTS)
        return None

    def _log_within(self, table: Columns, depth: int) -> Log | None:
        entries = {text_of(key): value for key, value in table.items()}
        logs: dict[str, Log] = {}
        for key, value in entries.items():
            self._trail.append(key)
            if log := self._log(value, depth + 1, folded(key) == "data"):
                logs[key] = log
            self._trail.pop()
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
        samples = first_items([entries[name] for name in names])
        if (numbered or self._recipe.items == "episodes") and (
            run := self._layouts.episodes(samples, depth, False)
        ):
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
        likeliest = next((name for name in names if "train" in name.lower()), names[0])
        root = "/".join(filter(None, [self._recipe.root, *self._trail, likeliest]))
        raise DataError(
            f"it has steps under several keys: {listing(logs)}.",
            f"Choose one, such as --root {root}, or take each as an episode with --items episodes.",
            flags=["--root", root] if depth == len(self._trail) else [],  # --root cannot pass through a list
        )

    def _columns_log(self, words: str, columns: Columns) -> Log:
        found, run = keys.roles(columns, self._recipe), Run("dict of arrays", of_dict)
        shape = deep_outline(found.get("action")).shape
        reading = self._recipe.items or (
            "steps" if not shape else axes.first_axis(found, self._budget, self.doubts)
        )
        if reading == "steps":
            return Log(f"{words} over all steps", run, [("the file", columns)], False)
        self._budget.spend(VISIT_BYTES * sum(shape[:2]))
        if reading == "envs":
            parts = axes.per_environment(columns, shape, self._recipe, self._budget)
            return Log(
                f"{words}, split per environment", run, [(f"env_{i}", p) for i, p in enumerate(parts)], True
            )
        parts = axes.per_episode(columns, shape[0])
        return Log(f"{words}, by episode", run, [(f"episode_{i}", p) for i, p in enumerate(parts)], True)

    def _listed(self, container: str, run: Run, items: list[tuple[str, Any]]) -> Log:
        self._budget.spend(VISIT_BYTES * len(items))
        kind = f"a {run.words}" if run.words.startswith(("dict of", "tuple of")) else f"a list of {run.words}"
        return Log(f"{container} of episodes, each {kind}", run, items, True)

    def _is_one_step(self, found: dict[str, Any]) -> bool:
        scalars = [outline(found[role]).shape for role in ("reward", "done") if role in found]
        return bool(scalars) and not any(scalars) and keys.step_or_episode([found]).is_step


def _as_list(value: Any) -> Sequence[Any]:
    return found if isinstance(found := plain(value), SEQUENCES) else [value]
