"""A table as a source: it is parsed once, spooled to disk and cut into episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.ends.continuity import Continuity, compared_rows
from epistore.converters.assembly.ends.segments import Segmented
from epistore.converters.assembly.field_inference import FieldInference, Layout
from epistore.converters.assembly.keys.guessing import undecided
from epistore.converters.assembly.keys.naming import is_in_action
from epistore.converters.assembly.keys.spellings import in_words
from epistore.converters.formats import gamepad
from epistore.converters.formats.gamepad.evidence import is_gamepad_log
from epistore.converters.formats.table import episode_rows
from epistore.converters.formats.table.episodes import Arrangement, arrange
from epistore.converters.formats.table.parsing import ParsedTable
from epistore.converters.formats.table.reading import TableReader
from epistore.converters.formats.table.rewards import settle_first_rewards
from epistore.converters.formats.table.steps import TableSource
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.fields import Array
from epistore.schemas.findings import Skipped
from epistore.schemas.limits import MAX_ACTION_WORDS
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import listing

_COMPARED_STEPS = 1 << 16


def scan(path: Path, context: ScanContext) -> Source:
    recipe, account = context.recipe, Account()
    reader = TableReader(path, recipe, account)
    has_action = any(is_in_action(name) for name in reader.fields)
    if recipe.format is None and is_gamepad_log(reader.first.frame, has_action, recipe):
        return gamepad.scan(path, context)
    if not has_action and not any(recipe.is_action_key(n, v.path) for n, v in reader.fields.items()):
        guess = undecided(reader.contents(), recipe, "no column is known to be the action.")
        # Folders of recordings have other tables too, such as a trainer's progress.
        raise UnrelatedFile(guess.cause, guess.remedy, details=guess.details, flags=guess.flags)
    if episode_rows.holds_episodes(reader, recipe):
        return episode_rows.scan(path, reader, context)
    table = ParsedTable(reader, recipe, context.scratch)
    if not len(table.rows):
        raise DataError("the table has no rows.", "Check that it is whole, or leave it out with --skip-bad.")
    account.left_out |= {name: own for name, own in table.paths.items() if name not in table.kept}
    reader.note_vectors(table.kept)
    return _source(path, table, recipe, account)


def _source(path: Path, table: ParsedTable, recipe: Recipe, account: Account) -> Source:
    label = str(path)
    marks = {(n, in_words(table.paths[n])): values for n, values in table.marks.items() if n != table.task}
    plan = arrange(marks, len(table.rows), table.actionless_rows(), recipe.split_on, label, account)
    account.notes.insert(0, f"Read as a table of steps. {plan.marks.describe(recipe.split_on)}")
    layout = _layout(path, table, recipe, account)
    renumbering = {name: _give_labels(name, table, layout, account) for name in table.worded}
    episodes = _episodes(path, table, plan, layout)
    reward_rows = settle_first_rewards(table, plan, label, account)
    spoiled = _spoiled(table, plan, episodes.names, recipe)
    steps = TableSource(layout, episodes, Origin(label, "table"), account, table.rows, plan)
    steps.places, steps.renumbering = _places(table, plan), renumbering
    steps.reward_rows = reward_rows
    if not spoiled:
        _check_continuity(steps, plan, table.paths.get("done"), recipe)
    each = np.arange(len(episodes))
    source = Segmented(steps, episodes, each, each)  # as a step log, whose files may be joined
    source.spoiled = spoiled
    return source


def _layout(path: Path, table: ParsedTable, recipe: Recipe, account: Account) -> Layout:
    survey = FieldInference(str(path), recipe, account)
    members = [table.rows.member(name, table.paths[name]) for name in table.kept]
    if table.going_on:
        members.append(table.rows.member("done", table.going_on[1]))
    survey.add(path.name, len(table.rows), survey.wanted(members))
    layout = survey.layout()
    for name, vector in table.vectors.items():
        if name in layout.fields and vector.is_gathered and layout.fields[name].shape:
            layout.fields[name] = layout.fields[name].replace(columns=vector.columns)
        account.understood.update(vector.columns)
    return layout


def _give_labels(name: str, table: ParsedTable, layout: Layout, account: Account) -> Array:
    """Labels an action's words in the order of the alphabet. Returns the label of each spooled number."""
    texts, path = table.numberings[name].texts, table.paths[name]
    labels = sorted(filter(None, texts))
    if len(labels) > MAX_ACTION_WORDS:
        cause = f"it has {len(labels):,} different words, past the limit of {MAX_ACTION_WORDS:,}."
        raise DataError(cause, "Name another action with --map NAME=action.", field=path)
    layout.fields[name] = layout.fields[name].replace(labels=tuple(labels))
    account.note(f"The words of {path} are stored as numbers, with the labels {listing(labels, 12)}.")
    return np.array([labels.index(text) if text else -1 for text in texts], np.int64)


def _episodes(path: Path, table: ParsedTable, plan: Arrangement, layout: Layout) -> Episodes:
    lengths = np.diff(plan.ends, prepend=0)
    tasks = None
    if table.task:
        tasks = [text or None for text in table.cells(table.task, plan.rows(plan.ends - lengths))]
    names = [path.name.partition(".")[0]] if len(lengths) == 1 else None
    finals = _finals(table, plan, layout)
    return Episodes.of(lengths, names, endings=plan.endings, tasks=tasks, finals=finals)


def _finals(table: ParsedTable, plan: Arrangement, layout: Layout) -> dict[str, Array]:
    """The fields that have a value in the rows after the episodes' last steps."""
    has_final = plan.final_rows >= 0
    if not has_final.any():
        return {}
    finals = {}
    for name in table.kept:
        is_value = layout.fields[name].role in ("observation", "other") and not table.is_action(name)
        is_filled = table.gaps.get(name, {}).keys().isdisjoint(plan.final_rows.tolist())
        if is_value and is_filled and name not in table.marks:
            finals[name] = has_final
    return finals


def _places(table: ParsedTable, plan: Arrangement) -> dict[str, list[Any]]:
    """What tells whether an episode goes on in another file, for each episode."""
    if not plan.ids:
        return {}
    firsts, lasts = plan.rows(np.append(0, plan.ends[:-1])), plan.rows(plan.ends - 1)
    ids = zip(*(table.cells(name, firsts) for name, _ in plan.ids), strict=True)
    places: dict[str, list[Any]] = {"id": ["/".join(map(str, parts)) for parts in ids]}
    places["ends_by_flag"] = plan.is_flagged.tolist()
    if plan.counter:
        places["first_step"] = table.cells(plan.counter[0], firsts)
        places["last_step"] = table.cells(plan.counter[0], lasts)
    if plan.is_interleaved:
        places["interleaved"] = [True] * len(firsts)
    return places


def _check_continuity(source: Source, plan: Arrangement, flag: str | None, recipe: Recipe) -> None:
    fields = [f for f in source.fields.values() if f.role.endswith("observation") and f.kind == "array"]
    if not any(field.role == "next_observation" for field in fields):
        return
    steps = min(_COMPARED_STEPS, *(compared_rows((source.episodes.steps, *f.shape)) for f in fields))
    continuity = Continuity(source.label, recipe.split_on)
    continuity.add("its steps", source.read([field.name for field in fields], 0, steps), plan.marks)
    continuity.judge(flag, source.account)


def _spoiled(
    table: ParsedTable, plan: Arrangement, names: Sequence[str], recipe: Recipe
) -> dict[int, Skipped]:
    """The episodes that have a bad row. Without `--skip-bad`, the first such row is the error."""
    faults = {row: error for gaps in table.gaps.values() for row, error in gaps.items()} | table.faults
    if not faults:
        return {}
    rows = plan.rows(np.arange(plan.ends[-1]))
    steps = np.flatnonzero(np.isin(rows, list(faults)))
    if len(steps) and not recipe.skip_bad:
        raise faults[int(rows[steps].min())]
    owners = dict(zip(rows[steps].tolist(), plan.ends.searchsorted(steps, "right").tolist(), strict=True))
    owners |= {row: episode for episode, row in enumerate(plan.final_rows.tolist()) if row in table.faults}
    spoiled: dict[int, Skipped] = {}
    for row, episode in owners.items():
        spoiled.setdefault(episode, Skipped.of(faults[row].at(episode=names[episode])))
    return spoiled
