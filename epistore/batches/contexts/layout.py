"""Which fields a context has, under which keys, and what pads them."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from epistore.prep.observations import find_extras, find_field, find_fields
from epistore.schemas.contexts import STEERING, ContextSpec
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Field

Key = tuple[str, ...]
OWN_KEYS = ("obs", "actions", "valid", "loss_mask", "frame_ids")
_ID = re.compile(r"(.*_)?(ids?|index|generations)")


class Choice(NamedTuple):
    """The user's choice of fields. None stands for all of a kind."""

    obs_keys: Sequence[str] | None
    image_keys: Sequence[str] | None
    extra_keys: Sequence[str] | None
    steering: Mapping[str, str]


class Layout:
    def __init__(self, fields: Mapping[str, Field], spec: ContextSpec, choice: Choice) -> None:
        roles = _roles(fields, choice.steering)
        self.steering = _steering(roles, spec)
        observed = [field for field in fields.values() if field.role == "observation"]
        bare = len(observed) == 1 and re.fullmatch(r"\w+", observed[0].source_name or "")
        self.fields: dict[Key, Field] = {}
        for kind, option in (("array", "obs_keys"), ("image", "image_keys")):
            keys = getattr(choice, option)
            own = [field for field in observed if field.kind == kind]
            if keys is not None:
                own = find_fields(fields, keys, kind, option)
            for field in own:
                path = field.name.removeprefix("obs/").split("/")
                self.fields[("obs",) if bare and field.name == "obs/state" else ("obs", *path)] = field
        if "action" in fields:
            self.fields[("actions",)] = fields["action"]
        for name, field in _extras(fields, roles, choice.extra_keys, self.fields.values()).items():
            if name.partition("/")[0] in OWN_KEYS:
                cause = f"the field '{name}' has a key of every context."
                raise UsageError(cause, "Leave it out of extra_keys.")
            self.fields[tuple(name.split("/"))] = field
        self.ids = {("frame_ids",)} | {key for key, field in self.fields.items() if _is_id(key, field)}


def _extras(
    fields: Mapping[str, Field], roles: dict[str, Field], keys: Sequence[str] | None, used: Collection[Field]
) -> dict[str, Field]:
    """The fields that `keys` names, or else all that are not observations, actions or `valid`."""
    if keys is not None:
        return find_extras({**fields, **roles}, keys)
    others = [f for f in fields.values() if f.role not in ("observation", "next_observation", "action")]
    extras = {field.name: field for field in others if field not in used} | roles
    extras.pop("valid", None)
    return extras


def _is_id(key: Key, field: Field) -> bool:
    """Ids are padded with -1."""
    if key[0] == "obs":
        return False
    is_whole = key[0] in STEERING or "int" in field.dtype
    return bool(field.labels or (is_whole and _ID.fullmatch(key[-1])))


def is_id_key(key: Key) -> bool:
    """Whether whole numbers under this key are ids, where nothing else is known of them."""
    return key[0] != "obs" and bool(_ID.fullmatch(key[-1]))


def _roles(fields: Mapping[str, Field], given: Mapping[str, str]) -> dict[str, Field]:
    """The field that plays each steering role. Subtasks are segments where there are no others."""
    if unknown := [role for role in given if role not in STEERING]:
        raise unknown_name("steering field", unknown[0], STEERING)
    roles = {"segment_id": fields["subtask_index"]} if "subtask_index" in fields else {}
    roles |= {role: fields[role] for role in STEERING if role in fields}
    roles |= {role: find_field(fields, name) for role, name in given.items()}
    for role, field in roles.items():
        if field.width != 1:
            raise UsageError(f"{role} must be one number a step, but '{field.name}' has shape {field.shape}.")
    return roles


def _steering(roles: Mapping[str, Field], spec: ContextSpec) -> dict[str, str]:
    """The roles that matter to a spec, with their fields' names."""
    needed = {"segment_id": spec.sampling_mode == "segment", "generations": spec.generations is not None}
    for role, option in (("segment_id", 'sampling_mode="segment"'), ("generations", "generations")):
        if needed[role] and role not in roles:
            remedy = f'Record one, name another with steering={{"{role}": FIELD}}, or leave {option} out.'
            raise UsageError(f"{option} needs a field {role}, and the source has none.", remedy)
    needed["segment_accepted"] = needed["segment_id"]
    return {role: field.name for role, field in roles.items() if needed.get(role, True)}
