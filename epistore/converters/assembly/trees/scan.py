"""From a tree of arrays to a source: finds its runs, names their arrays, and cuts them into episodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from epistore.converters.assembly.ends.cutting import is_not_done
from epistore.converters.assembly.ends.segments import Cuts, cut
from epistore.converters.assembly.field_inference import FieldInference, Member
from epistore.converters.assembly.keys.guessing import Held, undecided
from epistore.converters.assembly.trees.ends import cuts_of, flags_of
from epistore.converters.assembly.trees.facts import Facts, Surroundings, headline, is_small
from epistore.converters.assembly.trees.groups import by_groups, splits_of
from epistore.converters.assembly.trees.interleaved import by_ids
from epistore.converters.assembly.trees.matrices import CutMatrices, undescribed
from epistore.converters.assembly.trees.numbered import by_numbers
from epistore.converters.assembly.trees.runs import Part, Run, action_of, field_names
from epistore.converters.assembly.trees.source import Entry, TreeSource, WithOwnFacts
from epistore.converters.assembly.trees.stacked import by_axis
from epistore.converters.assembly.trees.unwritten import warn_of_unwritten
from epistore.converters.containers.arrays.trees import Contents, Tree
from epistore.schemas.episodes import TERMINATED, TRUNCATED
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, Source
from epistore.schemas.wording import choices, counted, listing


def scan_tree(
    tree: Tree,
    contents: Contents,
    origin: Origin,
    recipe: Recipe,
    account: Account,
    may_be_unrelated: bool = False,
) -> Source:
    """The episodes of a tree. One that `may_be_unrelated` is passed over in a folder if it has no actions."""
    if recipe.root:
        contents = _under(recipe.root.strip("/"), contents)
    runs = _find_runs(tree, contents, recipe, first_look := Account())
    if "row_layout" in recipe.changed() and not _has_actions(runs, recipe):
        tree = CutMatrices(tree, contents, recipe, account)
        contents = tree.contents()
        account.note(f"The columns of each matrix are read as {recipe.row_layout}.")
        runs = _find_runs(tree, contents, recipe, account)
    else:
        account.extend(first_look)
    within_runs = {id(run.fault) for run in runs}
    for path, fault in contents.faults.items():
        if id(fault) not in within_runs and recipe.needs(path):
            account.skip_or_raise(fault.at(file=origin.path, episode=path), recipe)
    if not _has_actions(runs, recipe):
        if not may_be_unrelated and (error := undescribed(tree, contents)):
            raise error
        held = [Held(part.key, part.dtype, part.shape) for part in runs[0].parts]
        raise runs[0].fault or undecided(held, recipe, may_be_unrelated=may_be_unrelated)
    surroundings = Surroundings(contents, runs)
    if large := [part.path for part in surroundings.too_large]:
        account.warn("left_out", f"{listing(large)} of {origin.path}: in no episode, so left out.")
    if small := surroundings.small_series():
        account.note(f"{listing(small)}: in no episode, so kept as metadata.")
    scan = _Scan(tree, origin.path, recipe, account, surroundings)
    for place, run in enumerate(runs):
        scan.add(run, place)
    return scan.source(origin)


def _stem(path: str) -> str:
    """`take_3` for `take_3.h5`, `take_3.zarr` and `take_3.zarr.zip`."""
    return Path(Path(path).absolute().name.removesuffix(".zip")).stem


def _has_actions(runs: Sequence[Run], recipe: Recipe) -> bool:
    return any(action_of(run.parts, recipe) for run in runs)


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
        inner = (
            None if run.fault else by_numbers(run) or by_axis(run, tree, recipe) or by_ids(run, tree, recipe)
        )
        runs += inner.runs if inner else [run]
        notes.append(inner.note if inner else groups.note)
    account.note(notes[0])
    return runs


class _Surveyed(NamedTuple):
    name: str
    entry: Entry
    cuts: Cuts
    task: str | None
    each: list[Part]  # arrays with a row for each of the episodes that the run is cut into


class _Sorted(NamedTuple):
    arrays: list[Part]  # which may be fields
    values: list[Part]  # which are attributes of the run
    each: list[Part]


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

    def add(self, run: Run, place: int) -> None:
        try:
            self._add(run, place)
        except DataError as error:
            if not run.name:
                raise
            self._account.skip_or_raise(error.at(file=self._label, episode=run.name), self._recipe)
            self._survey.pass_over()

    def _add(self, run: Run, place: int) -> None:
        if run.fault:
            raise run.fault
        action = action_of(run.parts, self._recipe)
        if action is None or not action.shape:
            cause = f"it has no series of actions, only: {listing(part.key for part in run.parts)}."
            raise DataError(cause, "Leave the episode out with --skip-bad.", flags=["--skip-bad"])
        length = action.shape[0]
        names = field_names([part.key for part in run.parts], self._recipe)
        flags = flags_of(run, names, length, self._tree, self._account)
        cuts = cuts_of(run, flags, self._recipe.split_on, self._account)
        arrays, values, each = self._sort(run, names, length, len(cuts.ends))

        members = [
            Member(names[p.key], p.key, p.dtype, p.shape, p.picture and p.picture.coding) for p in arrays
        ]
        negated = [key for name, key in flags.arrays if name == "done" and is_not_done(names.get(key, ""))]
        members = self._survey.wanted(
            [*members, *(Member("done", key, "bool", (length,)) for key in negated)]
        )
        by_key = {part.key: part for part in arrays}
        parts = {member.name: by_key[member.source_name] for member in members}

        facts = self._surroundings.of_run(run, place, values)
        attributes = facts.read(self._tree)
        if "terminated" in attributes and len(cuts.ends) == 1:  # d3rlpy's, which is false after a timeout
            cuts.endings[-1] = TERMINATED if attributes["terminated"] else TRUNCATED
        if not run.name:  # its facts are those of the file
            self._metadata |= attributes
            facts, attributes = Facts((), ()), {}
        found = headline(attributes)
        entry = Entry(parts, facts, bool(negated), found.get("success"))
        self._survey.add(run.name or "the file", length, members)
        self._runs.append(_Surveyed(run.name, entry, cuts, found.get("task"), each))

    def _sort(self, run: Run, names: Mapping[str, str], length: int, episodes: int) -> _Sorted:
        found = _Sorted([], [], [])
        for part in run.parts:
            name = names[part.key]
            if part.shape[:1] in ((length,), (length + 1,)):
                found.arrays.append(part)
            elif episodes > 1 and part.shape[:1] == (episodes,) and is_small(part.row(0)):
                found.each.append(part)
            elif is_small(part) and (part.size == 1 or part.dtype == TEXT):
                found.values.append(part)
            elif role_of(name) != "other" or not self._recipe.needs(name, part.key):
                found.arrays.append(part)  # to be refused, or listed as left out
            elif len(part.shape) > 3 or part.picture:
                raise DataError(
                    f"it has {counted(part.shape[0], 'frame')} for {counted(length, 'step')}.",
                    "Save a frame for each step, or leave the camera out with --drop.",
                    field=part.key,
                    flags=["--drop", part.key],
                )
            elif is_small(part):
                found.values.append(part)
                self._account.note(f"{part.key} has no row for each step, and is kept as metadata.")
            elif name.startswith("action/") and part.may_count_steps:
                self._account.left_out[name] = part.key
                self._account.note(f"{part.key} has no row for each step, and is left out.")
            elif episodes > 1:
                message = f"{part.path} of {self._label} has no row for each step or episode, so is left out."
                self._account.warn("left_out", message)
            else:
                found.arrays.append(part)
        return found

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
        source = cut(
            whole, [run.cuts for run in kept], listed=bool(kept[0].name), file_stem=_stem(origin.path)
        )
        rows = [(run.each, row) for run in kept for row in range(len(run.cuts.ends))]
        if splits := splits_of([run.name for run in kept for _ in run.cuts.ends]):
            source.episodes = source.episodes.replace(splits=splits)
            self._account.note(f"The groups {listing(splits)} are splits. --filter-key keeps one of them.")
        return WithOwnFacts(source, self._tree, rows)
