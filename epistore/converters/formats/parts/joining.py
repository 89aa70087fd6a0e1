"""Joining the parts of a recording that have a row for each step."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from epistore.converters.assembly.ends.bounds import names_bounds
from epistore.converters.assembly.ends.cutting import is_mark
from epistore.converters.assembly.episodic import name_columns
from epistore.converters.assembly.keys.naming import prefixed_observations, store_names, usual_name
from epistore.converters.assembly.logs import axes
from epistore.converters.assembly.logs.source import scan_value, without_collection
from epistore.converters.containers.pickles.loading import warn_of_unread
from epistore.converters.containers.values import deep_outline, folded
from epistore.converters.formats.iterable import spool_episodes
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.choosing import belonging, holds_episodes, read_parts, steps_of
from epistore.converters.formats.parts.columns import PartColumns, read_part
from epistore.converters.registry import HDF5
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Origin, ScanContext, Source
from epistore.schemas.wording import counted, listing

FORMAT = "parts"


class Joining(NamedTuple):
    """What became of the files that belong together. The bundle's other files are read by themselves."""

    files: list[Path]
    result: Source | DataError


def join_parts(context: ScanContext, bundle: Bundle) -> Joining | None:
    """None if no two parts belong together."""
    parts, recipe = bundle.data, context.recipe
    with without_collection():
        try:
            chosen = belonging(read_parts(parts, recipe), bundle, recipe)
            if not chosen:
                return None
            parts = [own.part for own in chosen]
            result: Source | DataError = _source(chosen, bundle, context)
        except DataError as error:
            result = error.at(file=_label(parts, bundle))
    return Joining([file for part in parts for file in part.files], result)


def _label(parts: Sequence[Part], bundle: Bundle) -> Path:
    if bundle.is_whole_folder:
        return bundle.folder
    return parts[0].files[0]


def _source(chosen: Sequence[PartColumns], bundle: Bundle, context: ScanContext) -> Source:
    recipe = context.recipe
    parts = [read_part(own.part, recipe) if own.part.path.suffix.lower() in HDF5 else own for own in chosen]
    _check_lengths(parts, recipe)
    _check_one_action_a_row(parts, recipe)
    columns = _merged(parts)
    context = _with_prefixed_observations(columns, context)
    label = _label([own.part for own in parts], bundle)
    count = _episodes_along_first_axis(parts, recipe)
    value = axes.per_episode(columns, count) if count else columns
    if _has_only_actions(parts, bundle):
        origin = Origin(str(label), FORMAT)
        source = spool_episodes([columns], context, origin)
    else:
        source = scan_value(value, label, FORMAT, sum(own.contents.size for own in parts), context)
    account = source.account
    if count:
        account.note(
            "The arrays' first two axes are read as episodes and steps. "
            "If they are steps and environments, add --items envs."
        )
    if any(own.part.steps for own in parts):
        account.note("Each numbered file is read as one step. If each is an episode, add --items episodes.")
    if parts[0].part.ranges:
        account.note(f"{parts[0].part.ranges.name} gives the first and last file of each episode.")
    if len(parts) > 1:
        shown = [own.part.key or own.part.path.name for own in parts]
        account.note(f"These parts are joined row by row: {listing(shown, 12)}.")
    for own in parts:
        warn_of_unread(own.contents.unread, own.part.path, account)
        account.companions.update(map(str, own.part.files))
    if len(source.episodes) == 1:
        source.episodes = source.episodes.replace(names=[bundle.name])
    name_columns(source, {key: names for own in parts for key, names in own.contents.columns.items()})
    return source


def _with_prefixed_observations(columns: Iterable[str], context: ScanContext) -> ScanContext:
    """Maps `obs_state` to `obs/state`, where nothing else is known as an observation."""
    recipe = context.recipe
    names = store_names(columns, recipe.mapping)
    if any(name.startswith("obs/") for name in names.values()):
        return context
    renamed = prefixed_observations(key for key, name in names.items() if key == name)
    pairs = [f"{key}={name}" for key, name in renamed.items() if key.isidentifier()]
    return replace(context, recipe=msgspec.structs.replace(recipe, map=(*recipe.map, *pairs)))


def _has_only_actions(parts: Sequence[PartColumns], bundle: Bundle) -> bool:
    """Whether it is one episode in which either the cameras or the other arrays are what was observed."""
    if {role for own in parts for role in own.roles} != {"action"} or holds_episodes(parts[0]):
        return False
    if bundle.has_cameras:
        return sum(len(own.columns) for own in parts) == 1
    keys = [name for own in parts for name in own.columns]
    return len(parts) > 1 and not any(is_mark(name, name) or names_bounds(name) for name in keys)


def _check_lengths(parts: Sequence[PartColumns], recipe: Recipe) -> None:
    lead, *others = parts
    if "action" not in lead.roles:
        return
    steps = steps_of(lead)
    for own in others:
        is_wanted = any(recipe.needs(usual_name(key) or key, key) for key in own.columns)
        fits = not own.lengths or own.lengths & {steps, steps + 1}
        if is_wanted and not fits and not names_bounds(own.part.key):
            rows = counted(max(own.lengths), "row")
            raise DataError(
                f"it has {rows}, but {lead.part.path.name} has {counted(steps, 'action')}.",
                "The parts of a recording need a row for each step. Check that they belong together.",
                file=own.part.path,
            )


def _check_one_action_a_row(parts: Sequence[PartColumns], recipe: Recipe) -> None:
    shapes = _role_shapes(parts)
    if recipe.items is None and axes.may_be_rollouts(shapes):
        raise DataError(
            f"its arrays do not tell what a step is. {axes.rollouts_or_chunks(shapes['action'])}",
            "For steps, add --items steps. For episodes, save an observation for each action.",
        )


def _role_shapes(parts: Sequence[PartColumns]) -> dict[str, tuple[int, ...]]:
    return {role: deep_outline(value).shape for own in parts for role, value in own.roles.items()}


def _merged(parts: Sequence[PartColumns]) -> dict[str, Any]:
    """A name that an earlier part has too, such as `timestamp`, gets that of its own part before it."""
    columns: dict[str, Any] = {}
    for own in parts:
        taken = set(map(folded, columns))
        for key, value in own.columns.items():
            name = key
            if folded(name) in taken and own.is_bare:
                raise DataError(
                    f"another part holds '{key}' too.",
                    "Name the files that belong together, or choose them with a glob.",
                    file=own.part.path,
                )
            while folded(name) in taken:
                name = f"{own.part.key or own.part.path.stem}_{name}"
            columns[name] = value
    return _grouped(columns)


def _grouped(columns: dict[str, Any]) -> dict[str, Any]:
    """`obs/x` goes into a dict under `obs`, as it would be in one file."""
    result = {name: value for name, value in columns.items() if "/" not in name}
    groups: dict[str, dict[str, Any]] = {}
    for name, value in columns.items():
        head, _, rest = name.partition("/")
        if rest and head in result:
            result[name] = value
        elif rest:
            groups.setdefault(head, {})[rest] = value
    return result | groups


def _episodes_along_first_axis(parts: Sequence[PartColumns], recipe: Recipe) -> int:
    """How many, if arrays with no flags to tell by are [episodes, steps, …]: fewer episodes than steps."""
    shapes = _role_shapes(parts)
    action, obs = shapes.get("action", ()), shapes.get("obs", ())
    if recipe.items is not None or "done" in shapes or len(action) < 2 or len(obs) < 3:
        return 0
    is_ragged = not hasattr(parts[0].roles.get("action"), "shape")
    agree = obs[1] in (action[1], action[1] + 1) and shapes.get("reward", action)[:2] == action[:2]
    return action[0] if agree and (action[0] < action[1] or (is_ragged and len(action) > 2)) else 0
