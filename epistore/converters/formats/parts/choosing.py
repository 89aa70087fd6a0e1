"""Which parts of a bundle are one recording, going by what they hold."""

from collections.abc import Sequence
from pathlib import Path

from epistore.converters.assembly.ends.bounds import names_bounds
from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, SUCCESS_KEYS, head_of, usual_name
from epistore.converters.containers.values import deep_outline, outline
from epistore.converters.formats.parts import names
from epistore.converters.formats.parts.bundles import Bundle, Part
from epistore.converters.formats.parts.columns import PartColumns, read_part
from epistore.converters.registry import HDF5, NUMPY
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe

# A larger file is not read on the mere chance that it is a part, unless it is named for a role.
_LARGEST_GUESS = 32 << 20


def read_parts(parts: Sequence[Part], recipe: Recipe) -> list[PartColumns]:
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
        if sum(own.is_recording for own in found) > 1 and not _has_action_file(parts):
            return []  # whole recordings, the rest of which need not be in memory together
    return found


def _is_cheap(part: Part) -> bool:
    suffix = names.stem_and_suffix(part.path)[1]
    return suffix in (*NUMPY, *HDF5) or part.path.stat().st_size <= _LARGEST_GUESS


def _has_action_file(parts: Sequence[Part]) -> bool:
    return any(names.role_in(part.key) == "action" for part in parts)


def belonging(parts: Sequence[PartColumns], bundle: Bundle, recipe: Recipe) -> list[PartColumns]:
    """The parts that make one recording, with that of the actions first."""
    linked = {Path(file) for own in parts for file in own.contents.links}
    if any(own.part.path.absolute() in linked for own in parts):
        return []  # HDF5 has joined them itself
    parts = [own for own in parts if names.role_word(own.part.key) or not own.is_dataset]
    acting = [own for own in parts if "action" in own.roles]
    if len(acting) > 1 and not all(own.is_recording for own in acting):
        parts = [own for own in parts if not own.is_recording]
        acting = [own for own in acting if not own.is_recording]
    if len(acting) > 1 and not recipe.action_keys:
        return []
    if not acting:
        return _of_unknown_names(parts)
    lead = acting[0]
    if lead.is_recording and holds_episodes(lead):
        return [lead] if lead.part.steps else []
    steps = steps_of(lead)
    chosen = [lead]
    for own in parts:
        if own is lead or own.is_recording:
            continue
        is_needed = own.roles.keys() - lead.roles.keys() and (own.is_bare or not lead.is_recording)
        is_rival = not own.is_bare and own.roles.keys() & lead.roles.keys() and _share_keys(own, lead)
        is_said = own.is_bare and not own.lengths and own.part.key in (*LANGUAGE_KEYS, *SUCCESS_KEYS)
        is_bounds = own.is_bare and names_bounds(own.part.key)
        if is_needed or is_said or is_bounds or (own.lengths & {steps, steps + 1} and not is_rival):
            chosen.append(own)
    needs_frames = bundle.has_cameras and len(lead.columns) == 1
    return chosen if len(chosen) > 1 or lead.part.steps or needs_frames else []


def steps_of(lead: PartColumns) -> int:
    shape = deep_outline(lead.roles["action"]).shape
    return shape[0] if shape else 1


def holds_episodes(own: PartColumns) -> bool:
    """Whether it is a list of episodes, whose actions have an axis more than a list of steps has."""
    return len(deep_outline(own.roles["action"]).shape) > 2


def _share_keys(one: PartColumns, other: PartColumns) -> bool:
    return any(usual_name(head_of(key)) for key in one.columns.keys() & other.columns.keys())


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
