"""Actions relative to the current state."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from epistore.prep.observations import default_obs_keys, find_fields
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, short_name
from epistore.schemas.wording import listing

_ROTATION_COLUMN = re.compile(r"(arm\d_)?r[01][012]")


def state_fields(fields: Mapping[str, Field], keys: Sequence[str] | None, option: str) -> list[Field]:
    """Those named; else `state` or `qpos`; else the usual observations."""
    states = [key for key in ("state", "qpos") if f"obs/{key}" in fields]
    return find_fields(fields, keys or states[:1] or default_obs_keys(fields), "array", option)


def delta_keys(
    fields: Mapping[str, Field], keys: Sequence[str] | None, delta: tuple[int, ...], option: str
) -> tuple[str, ...]:
    """The fields whose dimension d, once they are joined, is taken from the action's dimension d."""
    if not delta:
        return ()
    found = state_fields(fields, keys, option)
    names = tuple(short_name(field.name) for field in found)
    width = sum(field.width for field in found)
    remedy = f"Name the fields that match the action, in its order, with {option}."
    if not keys and len(found) != 1:
        raise UsageError(f"deltas need a state, and the observations are: {listing(names)}.", remedy)
    if delta[-1] >= width:
        cause = f"the state ({listing(names)}) has no dimension {delta[-1]}: its width is {width}."
        raise UsageError(cause, remedy)
    return names


def to_deltas(actions: Array, states: Sequence[Array], delta: tuple[int, ...]) -> Array:
    """float64 [B, slots, A], from the parts [B, ...] of each window's state."""
    state = np.hstack([part.reshape(len(part), int(np.prod(part.shape[1:]))) for part in states])
    shift = np.zeros((len(actions), 1, actions.shape[2]))
    shift[:, 0, delta] = state[:, delta]
    with np.errstate(invalid="ignore"):
        return np.asarray(actions - shift)


def name_mismatch(fields: Mapping[str, Field], chunking: ActionChunks) -> list[str]:
    """A warning if the action's and the state's columns are named, and one is taken from another."""
    action, found = fields["action"], find_fields(fields, chunking.state_keys, "array", "the state")
    names = [column for field in found for column in field.columns or [""] * field.width]
    if action.columns:
        for n in chunking.delta:
            own, taken = action.columns[n], names[n]
            if taken and own != taken and (own in names or _ROTATION_COLUMN.fullmatch(own)):
                clash = f"Dimension {n} is '{own}' in the action, but the '{taken}' of the state"
                return [f"{clash} is taken from it."]
    if chunking.delta and "float" not in action.dtype:
        return [f"The action is of type {action.dtype}: deltas are for positions."]
    return []
