"""Scanning a dataset: its shards are indexed side by side, and their episodes put into one table."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epistore.converters.assembly.field_inference import Layout
from epistore.converters.assembly.keys.naming import mapped, store_names
from epistore.converters.formats.rlds import conventions
from epistore.converters.formats.rlds.features import Leaf, read_leaves
from epistore.converters.formats.rlds.fields import FieldPlan
from epistore.converters.formats.rlds.indexing import Entry, Request, ShardIndex, all_keys, index_shard
from epistore.converters.formats.rlds.info import Info, ShardFile
from epistore.converters.formats.rlds.source import Index, RldsSource
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing


class _Found(NamedTuple):
    """A sound episode. Its name and number count the missing and the damaged ones too."""

    name: str
    number: int
    split: str
    shard: int
    entry: Entry


def scan(path: Path, context: ScanContext) -> Source:
    recipe, account = context.recipe, Account()
    declared, info = read_leaves(path), Info.read(path)
    names = _names(declared, recipe)
    language = conventions.language_leaves(declared, names)
    wanted = _wanted(declared, names, recipe, account)
    leaves = [leaf for leaf in declared if leaf in wanted or leaf in language or _is_mark(leaf)]
    files = info.shards(path)
    requests = [
        Request(file, info.file_format, leaves, language) for file in _present(path, files, recipe, account)
    ]
    indexes = dict(
        zip((request.file for request in requests), context.map(index_shard, requests), strict=True)
    )
    found, numbered = _episodes(files, indexes, recipe, account)
    if info.renamed_split:
        account.note(f"The split {info.renamed_split} is named valid.")

    unasked = [leaf for leaf in language if not _is_named(recipe.keep, names[leaf.key], leaf)]
    tasks = list(_wholly_in_tasks([leaf for leaf in unasked if leaf in wanted], found, account))
    plan = FieldPlan(names, {episode.name: episode.entry for episode in found}, recipe, account)
    layout = plan.layout(str(path), [leaf for leaf in wanted if leaf not in tasks])
    found = [found[place] for place in layout.kept]
    index = Index(
        info.file_format,
        [file.path for file in files],
        {key: column for column, key in enumerate(all_keys(leaves))},
        np.array([(episode.shard, episode.entry.address) for episode in found]),
        np.stack([episode.entry.spans for episode in found]),
    )
    described = {names[leaf.key]: leaf for leaf in wanted if _is_attribute(leaf)}
    origin = Origin(str(path), "rlds", metadata=dict(info.metadata))
    source = RldsSource(
        layout, _table(layout, found, numbered), origin, account, index, plan.leaves, described
    )
    if not recipe.action_keys and "action" not in layout.fields:
        source.action_parts = conventions.action_parts(layout.fields, account)
    return source


def _names(leaves: Sequence[Leaf], recipe: Recipe) -> dict[str, str]:
    """By key, each leaf's name as a field or an attribute."""
    steps = store_names([leaf.path for leaf in leaves if leaf.is_per_step], recipe.mapping)
    names = {
        key: mapped(key, recipe.mapping) or name for key, name in conventions.episode_names(leaves).items()
    }
    return names | {leaf.key: steps[leaf.path] for leaf in leaves if leaf.is_per_step}


def _is_named(patterns: Sequence[str], name: str, leaf: Leaf) -> bool:
    return any(matches(pattern, name, leaf.path) for pattern in patterns)


def _is_mark(leaf: Leaf) -> bool:
    return leaf.path in conventions.MARKS and leaf.encoding != "unknown"


def _is_attribute(leaf: Leaf) -> bool:
    return not leaf.is_per_step and not conventions.is_episode_array(leaf)


def _wanted(leaves: Sequence[Leaf], names: Mapping[str, str], recipe: Recipe, account: Account) -> list[Leaf]:
    """The leaves that go into the store. `--keep` chooses among fields, and leaves attributes alone."""
    wanted = []
    for leaf in leaves:
        name = names[leaf.key]
        account.understood.add(leaf.path)
        if _is_attribute(leaf):
            is_needed = not _is_named(recipe.drop, name, leaf)
        else:
            is_needed = recipe.needs(name, leaf.path)
        if is_needed and leaf.encoding != "unknown":
            wanted.append(leaf)
            continue
        account.left_out[name] = leaf.path
        if is_needed:
            account.warn("left_out", f"{leaf.path} is left out: epistore does not know its kind of feature.")
    return wanted


def _present(folder: Path, files: Sequence[ShardFile], recipe: Recipe, account: Account) -> list[ShardFile]:
    if not files:
        raise DataError("its dataset_info.json lists no shards.", "Finish building or downloading it.")
    exists = {file: os.path.isfile(file.path) for file in files}  # noqa: PTH113 (a name may be too long)
    present = [file for file in files if exists[file]]
    if missing := [file for file in files if not exists[file]]:
        names = listing((file.path.name for file in missing), 3)
        lost = sum(file.episodes or 0 for file in missing)
        holding = f", with {counted(lost, 'episode')}" if lost else ""
        cause = f"it lacks {len(missing):,} of its {counted(len(files), 'shard')}{holding}: {names}."
        if not present:
            raise DataError(cause, "Download the missing shards into this folder.", file=folder)
        remedy = "Download the missing shards, or add --skip-bad to take those that are there."
        account.skip_or_raise(DataError(cause, remedy, file=folder, flags=["--skip-bad"]), recipe)
    return present


def _episodes(
    files: Sequence[ShardFile], indexes: Mapping[ShardFile, ShardIndex], recipe: Recipe, account: Account
) -> tuple[list[_Found], int]:
    """The sound episodes, and how many were numbered."""
    found, invalid, numbered = [], [], 0
    before: Counter[str] = Counter()  # the episodes of each split in earlier shards
    for shard, file in enumerate(files):
        entries, fault = indexes.get(file, ShardIndex([], None))
        for place, entry in enumerate(entries):
            name = f"{file.split}_{before[file.split] + place}"
            if isinstance(entry, DataError):
                account.skip_or_raise(entry.at(file=file.path, episode=name), recipe)
            elif entry.is_invalid:
                invalid.append(name)
            else:
                found.append(_Found(name, numbered + place, file.split, shard, entry))
        if fault is not None:
            account.skip_or_raise(fault.at(file=file.path), recipe)
        count = max(len(entries), file.episodes or 0)
        before[file.split] += count
        numbered += count
    if invalid:
        account.note(f"Left out {counted(len(invalid), 'episode')} flagged as invalid: {listing(invalid)}.")
    if not found:
        reasons = [*(skipped.reason for skipped in account.skipped[:3]), *account.notes]
        raise DataError("there are no usable episodes.", "Download the dataset again.", details=reasons)
    return found, numbered


def _wholly_in_tasks(language: Sequence[Leaf], found: Sequence[_Found], account: Account) -> Iterator[Leaf]:
    """The texts of steps that never say anything but their episode's task, and so need no field."""
    for leaf in language:
        if leaf.is_per_step and leaf.dtype == TEXT:
            if any(leaf.key in episode.entry.beyond_task for episode in found):
                account.note(f"{leaf.path} is not always its episode's task, so it is a field too.")
            else:
                yield leaf


def _table(layout: Layout, found: Sequence[_Found], numbered: int) -> Episodes:
    splits: dict[str, list[int]] = {}
    for place, episode in enumerate(found):
        splits.setdefault(episode.split, []).append(place)
    table = layout.episodes(
        [episode.name for episode in found],
        endings=[episode.entry.ending for episode in found],
        tasks=[episode.entry.task for episode in found],
        splits={name: np.array(places, np.int64) for name, places in splits.items()},
    )
    return table.replace(numbers=np.array([episode.number for episode in found], np.int64), numbered=numbered)
