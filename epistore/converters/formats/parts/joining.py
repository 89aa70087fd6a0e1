"""Joining the parts of a recording that have a row for each step."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from epistore.converters.assembly.logs import axes
from epistore.converters.assembly.logs.source import scan_value, without_collection
from epistore.converters.assembly.naming import LANGUAGE_KEYS, SUCCESS_KEYS, usual_name
from epistore.converters.containers.pickles.loading import warn_of_unread
from epistore.converters.containers.values import folded, outline
from epistore.converters.formats.parts import names, reading
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.columns import PartColumns, read_part
from epistore.converters.registry import HDF5
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import ScanContext, Source
from epistore.schemas.wording import counted, listing

FORMAT = "parts"
# A larger file is not read on the mere chance that it is a part, unless it is named for a role.
_LARGEST_GUESS = 32 << 20


class Joining(NamedTuple):
    """What became of the files that belong together. The bundle's other files are read by themselves."""

    files: list[Path]
    result: Source | DataError


def join_parts(context: ScanContext, bundle: Bundle) -> Joining | None:
    """None if no two parts belong together."""
    parts, recipe = bundle.data, context.recipe
    with without_collection():
        try:
            chosen = _belonging(_read_parts(parts, recipe), recipe)
            if not chosen:
                return None
            parts = [own.part for own in chosen]
            result: Source | DataError = _source(chosen, bundle, context)
        except DataError as error:
            result = error.at(file=_label(parts, bundle))
    return Joining([file for part in parts for file in part.files], result)


def _read_parts(parts: Sequence[Part], recipe: Recipe) -> list[PartColumns]:
    """A file that cannot be read is an error if it is surely a part, and otherwise is left to itself."""
    found: list[PartColumns] = []
    for part in parts:
        is_surely_part = bool(part.steps or names.role_word(part.key))
        try:
            if is_surely_part or _is_cheap(part):
                found.append(read_part(part, recipe, shapes_only=True))
        except DataError:
            if part.steps or (is_surely_part and _has_action_file(parts)):
                raise
    return found


def _is_cheap(part: Part) -> bool:
    suffix = names.stem_and_suffix(part.path)[1]
    return suffix in (*reading.NUMPY, *HDF5) or part.path.stat().st_size <= _LARGEST_GUESS


def _has_action_file(parts: Sequence[Part]) -> bool:
    return any(names.role_in(part.key) == "action" for part in parts)


def _belonging(parts: Sequence[PartColumns], recipe: Recipe) -> list[PartColumns]:
    """The parts that make one recording, with that of the actions first."""
    acting = [own for own in parts if "action" in own.roles]
    if len(acting) > 1 and not all(own.is_recording for own in acting):
        parts = [own for own in parts if not own.is_recording]
        acting = [own for own in acting if not own.is_recording]
    if len(acting) > 1 and not recipe.action_keys:
        return []
    if not acting:
        return _of_unknown_names(parts)
    lead = acting[0]
    if lead.is_recording and _holds_episodes(lead):
        return [lead] if lead.part.steps else []
    steps = _steps_of(lead)
    chosen = [lead]
    for own in parts:
        if own is lead or own.is_recording:
            continue
        is_needed = own.roles.keys() - lead.roles.keys() and (own.is_bare or not lead.is_recording)
        is_rival = not own.is_bare and own.roles.keys() & lead.roles.keys() and _share_keys(own, lead)
        is_said = own.is_bare and not own.lengths and own.part.key in (*LANGUAGE_KEYS, *SUCCESS_KEYS)
        if is_needed or is_said or (own.lengths & {steps, steps + 1} and not is_rival):
            chosen.append(own)
    return chosen if len(chosen) > 1 or lead.part.steps else []


def _steps_of(lead: PartColumns) -> int:
    shape = outline(lead.roles["action"], True).shape
    return shape[0] if shape else 1


def _holds_episodes(own: PartColumns) -> bool:
    """Whether it is a list of episodes, whose actions have an axis more than a list of steps has."""
    return len(outline(own.roles["action"], True).shape) > 2


def _share_keys(one: PartColumns, other: PartColumns) -> bool:
    return any(usual_name(key.partition("/")[0]) for key in one.columns.keys() & other.columns.keys())


def _of_unknown_names(parts: Sequence[PartColumns]) -> list[PartColumns]:
    """Parts of one length are joined, so that the error shows them all and `--map` can name them."""
    if runs := [own for own in parts if own.part.steps and not own.is_bare]:
        return runs[:1]
    flat = [own for own in parts if len(own.lengths) == 1 and not (own.is_bare and _are_steps_itself(own))]
    lengths = {length for own in flat for length in own.lengths}
    kinds = {frozenset(own.columns) for own in flat}
    if len(flat) < 2 or max(lengths) - min(lengths) > 1 or len(kinds) < len(flat):
        return []
    return flat if all(_has_numbers(own) for own in flat) else []


def _are_steps_itself(own: PartColumns) -> bool:
    """Lists may be tuples or flat rows, and so may an array that is as wide as the default row."""
    value = own.contents.value
    default_width = sum(Recipe().row_widths.values())
    return not hasattr(value, "dtype") or (not own.roles and value.shape[-1:] == (default_width,))


def _has_numbers(own: PartColumns) -> bool:
    outlines = [outline(value) for value in own.columns.values()]
    return any(shape and (hasattr(leaf, "dtype") or isinstance(leaf, float)) for shape, leaf in outlines)


def _label(parts: Sequence[Part], bundle: Bundle) -> Path:
    if bundle.is_whole_folder:
        return bundle.folder
    return parts[0].files[0]


def _source(chosen: Sequence[PartColumns], bundle: Bundle, context: ScanContext) -> Source:
    recipe = context.recipe
    parts = [read_part(own.part, recipe) if own.part.path.suffix.lower() in HDF5 else own for own in chosen]
    _check_lengths(parts, recipe)
    columns = _merged(parts)
    label = _label([own.part for own in parts], bundle)
    count = _episodes_along_first_axis(parts, recipe)
    value = axes.per_episode(columns, count) if count else columns
    source = scan_value(value, label, FORMAT, sum(own.contents.size for own in parts), context)
    account = source.account
    if count:
        account.note(
            "The arrays' first two axes are read as episodes and steps. "
            "If they are steps and environments, add --items envs."
        )
    if any(own.part.steps for own in parts):
        account.note("Each numbered file is read as one step. If each is an episode, add --items episodes.")
    if len(parts) > 1:
        shown = [own.part.key or own.part.path.name for own in parts]
        account.note(f"These parts are joined row by row: {listing(shown, 12)}.")
    for own in parts:
        warn_of_unread(own.contents.unread, own.part.path, account)
        account.companions.update(map(str, own.part.files))
    if len(source.episodes) == 1:
        source.episodes = source.episodes.replace(names=[bundle.name])
    _name_columns(source, parts)
    return source


def _check_lengths(parts: Sequence[PartColumns], recipe: Recipe) -> None:
    lead, *others = parts
    if "action" not in lead.roles:
        return
    steps = _steps_of(lead)
    for own in others:
        is_wanted = any(recipe.needs(usual_name(key) or key, key) for key in own.columns)
        if is_wanted and own.lengths and not own.lengths & {steps, steps + 1}:
            rows = counted(max(own.lengths), "row")
            raise DataError(
                f"it has {rows}, but {lead.part.path.name} has {counted(steps, 'action')}.",
                "The parts of a recording need a row for each step. Check that they belong together.",
                file=own.part.path,
            )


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
    shapes = {role: outline(value, True).shape for own in parts for role, value in own.roles.items()}
    action, obs = shapes.get("action", ()), shapes.get("obs", ())
    if recipe.items is not None or "done" in shapes or len(action) < 2 or len(obs) < 3:
        return 0
    is_ragged = not hasattr(parts[0].roles.get("action"), "shape")
    agree = obs[1] in (action[1], action[1] + 1) and shapes.get("reward", action)[:2] == action[:2]
    return action[0] if agree and (action[0] < action[1] or (is_ragged and len(action) > 2)) else 0


def _name_columns(source: Source, parts: Sequence[PartColumns]) -> None:
    named = {key: tuple(columns) for own in parts for key, columns in own.contents.columns.items()}
    fields = dict(source.fields)
    for name, field in fields.items():
        columns = named.get(field.source_name or name, ())
        if field.shape == (len(columns),):
            fields[name] = field.replace(columns=columns)
    source.fields = fields
