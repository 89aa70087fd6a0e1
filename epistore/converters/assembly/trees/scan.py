"""From a tree of arrays to a source: finds its runs, names their arrays, and cuts them into episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from epistore.converters.assembly.cutting import Marks, add_done, is_mark, is_not_done
from epistore.converters.assembly.field_inference import FieldInference, Member
from epistore.converters.assembly.guessing import Held, undecided
from epistore.converters.assembly.segments import Cuts, cut
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.trees.facts import Surroundings, headline, is_small, names_task
from epistore.converters.assembly.trees.groups import by_groups
from epistore.converters.assembly.trees.numbered import by_numbers
from epistore.converters.assembly.trees.runs import Part, Run, action_of, field_names
from epistore.converters.assembly.trees.source import Entry, TreeSource
from epistore.converters.assembly.trees.stacked import by_axis
from epistore.converters.assembly.unwritten import warn_of_unwritten
from epistore.converters.containers.trees import Contents, Tree
from epistore.schemas.episodes import TERMINATED, TRUNCATED
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, Source
from epistore.schemas.wording import choices, listing


def scan_tree(tree: Tree, contents: Contents, origin: Origin, recipe: Recipe, account: Account) -> Source:
    """The episodes of a tree, whose `contents` the caller has listed."""
    if recipe.root:
        contents = _under(recipe.root.strip("/"), contents)
    runs = _find_runs(tree, contents, recipe, account)
    held = {id(run.fault) for run in runs}
    for path, fault in contents.faults.items():
        if id(fault) not in held and recipe.needs(path):
            account.skip_or_raise(fault.at(file=origin.path, episode=path), recipe)
    if not any(action_of(run.parts, recipe) for run in runs):
        raise next((run.fault for run in runs if run.fault), _no_action(runs[0], recipe))
    surroundings = Surroundings(contents, runs)
    if large := [part.path for part in surroundings.too_large]:
        account.warn("left_out", f"{listing(large)} of {origin.path}: in no episode, so left out.")
    scan = _Scan(tree, origin.path, recipe, account, surroundings)
    for run in runs:
        scan.add(run)
    return scan.source(origin)


def _under(root: str, contents: Contents) -> Contents:
    def is_kept(path: str) -> bool:
        return f"{path}/".startswith(f"{root}/") or root.startswith(f"{path}/")

    groups = [node.path for node in contents.nodes if node.dtype is None]
    if root not in groups:
        raise DataError(f"it has no group '{root}', which --root names.", choices(root, groups))
    faults = {path: fault for path, fault in contents.faults.items() if is_kept(path)}
    return Contents([node for node in contents.nodes if is_kept(node.path)], faults)


def _find_runs(tree: Tree, contents: Contents, recipe: Recipe, account: Account) -> list[Run]:
    groups = by_groups(contents, recipe)
    runs: list[Run] = []
    notes = []
    for run in groups.runs:
        inner = None if run.fault else by_numbers(run) or by_axis(run, tree, recipe)
        runs += inner.runs if inner else [run]
        notes.append(inner.note if inner else groups.note)
    account.note(notes[0])
    return runs


def _no_action(run: Run, recipe: Recipe) -> DataError:
    return undecided([Held(part.key, part.dtype, part.shape) for part in run.parts], recipe)


class _Surveyed(NamedTuple):
    name: str
    entry: Entry
    cuts: Cuts
    task: str | None


class _Scan:
    def __init__(
        self, tree: Tree, label: str, recipe: Recipe, account: Account, surroundings: Surroundings
    ) -> None:
        self._tree, self._label = tree, label
        self._recipe, self._account = recipe, account
        self._surroundings = surroundings
        self._survey = FieldInference(label, recipe, account)
        self._runs: list[_Surveyed] = []
        self._metadata = surroundings.of_file().read(tree)

    def add(self, run: Run) -> None:
        try:
            self._add(run)
        except DataError as error:
            if not run.name:
                raise
            self._account.skip_or_raise(error.at(file=self._label, episode=run.name), self._recipe)
            self._survey.pass_over()

    def _add(self, run: Run) -> None:
        if run.fault:
            raise run.fault
        action = action_of(run.parts, self._recipe)
        if action is None or not action.shape:
            cause = f"it has no series of actions, only: {listing(part.key for part in run.parts)}."
            raise DataError(cause, "Leave the episode out with --skip-bad.", flags=["--skip-bad"])
        length = action.shape[0]
        names = field_names([part.key for part in run.parts], self._recipe)
        arrays, values = self._sorted(run, names, length)
        facts = self._surroundings.of_run(run, values)
        attributes = facts.read(self._tree)
        flags = self._flags(run, names, length, attributes)
        members = [
            Member(names[p.key], p.key, p.dtype, p.shape, p.picture and p.picture.coding) for p in arrays
        ]
        negated = [key for name, key in flags.arrays if name == "done" and names.get(key, name) != name]
        members += [Member("done", key, "bool", (length,)) for key in negated]
        members = self._survey.wanted(members)
        cuts = self._cuts(Marks.of(flags), attributes, run)
        parts = {part.key: part for part in arrays}
        if not run.name:  # its facts are those of the file, and may be of many episodes
            self._metadata |= attributes
            facts, attributes = facts._replace(annotated=(), values=()), {}
        found = headline(attributes)
        entry = Entry(
            {m.name: parts[m.source_name] for m in members}, facts, bool(negated), found.get("success")
        )
        self._survey.add(run.name or "the file", length, members)
        self._runs.append(_Surveyed(run.name, entry, cuts, found.get("task")))

    def _sorted(self, run: Run, names: Mapping[str, str], length: int) -> tuple[list[Part], list[Part]]:
        """The arrays that may be fields, and those that are attributes."""
        arrays, values = [], []
        for part in run.parts:
            name = names[part.key]
            runs_along_time = part.shape[:1] in ((length,), (length + 1,))
            is_single = part.size == 1 and is_small(part)
            if not runs_along_time and (is_single or part.dtype == TEXT) and is_small(part):
                values.append(part)
            elif runs_along_time or role_of(name) != "other" or not self._recipe.needs(name, part.key):
                arrays.append(part)
            elif len(part.shape) > 3 or part.picture:
                raise DataError(
                    f"it has {part.shape[0]:,} frames for {length:,} steps.",
                    "Save a frame for each step, or leave the camera out with --drop.",
                    field=part.key,
                    flags=["--drop", part.key],
                )
            elif is_small(part):
                values.append(part)
                if not is_mark(name, _last_level(part.key)):
                    self._account.note(
                        f"{part.key} does not have a row for each step, and is kept as metadata."
                    )
            else:
                arrays.append(part)
        return arrays, values

    def _flags(self, run: Run, names: Mapping[str, str], length: int, attributes: dict[str, Any]) -> Table:
        """The arrays that may tell where episodes end."""
        table = Table(length, attributes=attributes)
        for part in run.parts:
            name = names[part.key]
            if part.shape and is_not_done(name):
                table.arrays[name, part.key] = part.read(self._tree)
            elif part.shape and part.size == part.shape[0] and is_mark(name, _last_level(part.key)):
                table.arrays[name, _last_level(part.key)] = part.read(self._tree)
        add_done(table, self._account)
        return table

    def _cuts(self, marks: Marks, attributes: Mapping[str, Any], run: Run) -> Cuts:
        # A recorder may leave `done` set from the success to the end, which makes no further episodes.
        steps = len(marks.terminal)
        first = int(marks.terminal.argmax()) if steps else 0
        if first < steps - 1 and marks.terminal[first:].all():
            self._account.note("A done flag that stays set to the end is read as the end of one episode.")
            marks = replace(marks, terminal=np.arange(steps) == steps - 1)
        cuts = Cuts.of(marks, self._recipe.split_on)
        if not run.name:
            self._account.note(marks.describe(self._recipe.split_on))
        elif len(cuts.ends) > 1:
            self._account.note(
                f"{marks.describe(self._recipe.split_on)} --split-on none keeps each run whole."
            )
        if "terminated" in attributes and len(cuts.ends) == 1:  # d3rlpy's, which is false after a timeout
            cuts.endings[-1] = TERMINATED if attributes["terminated"] else TRUNCATED
        return cuts

    def source(self, origin: Origin) -> Source:
        if not self._runs:
            reasons = [f"{skipped.episode}: {skipped.reason}" for skipped in self._account.skipped[:3]]
            raise DataError("it holds no usable episodes.", "Check that it was saved.", details=reasons)
        layout = self._survey.layout()
        kept = [self._runs[index] for index in layout.kept]
        for field in layout.episode_fields.values():
            message = f"{field.name} has no row for each step, so it is kept whole with each episode."
            self._account.warn("ambiguous", f"{message} If it is a series at another rate, use --drop.")
        metadata = self._metadata
        found = headline(metadata)
        if "success" in found:
            metadata = {"success": found["success"]} | metadata
        tasks = [run.task or found.get("task") for run in kept]
        episodes = layout.episodes([run.name or "the file" for run in kept], tasks=tasks)
        origin = msgspec.structs.replace(origin, metadata=metadata)
        whole = TreeSource(layout, episodes, origin, self._account, self._tree, [run.entry for run in kept])
        absent = [{p.key: p.absent for p in run.entry.parts.values() if p.absent} for run in kept]
        warn_of_unwritten(whole, dict(enumerate(absent)))
        source = cut(whole, [run.cuts for run in kept], listed=bool(kept[0].name))
        source.episodes = source.episodes.replace(tasks=_tasks(source))
        return source


def _last_level(key: str) -> str:
    return key.rpartition("/")[2]


def _tasks(source: Source) -> Sequence[str | None]:
    """An instruction that is saved at every step gives each episode the one of its first."""
    episodes = source.episodes
    name = next(
        (name for name, field in source.fields.items() if field.dtype == TEXT and names_task(name)), None
    )
    if name is None:
        return episodes.tasks
    return [
        (source.read([name], start, start + 1)[name][0] if length else None) or task
        for start, length, task in zip(
            episodes.starts.tolist(), episodes.lengths, episodes.tasks, strict=True
        )
    ]
