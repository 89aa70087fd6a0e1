"""Which fields make up a dataset's observation."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from epistore.prep.actions.gamepad import Packing
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Field, camera_fields, short_name
from epistore.schemas.wording import natural_key

_ROBOMIMIC_KEYS = ("object", "robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")
# A field with one of these words in its name counts, clocks or judges the steps, or tells what comes next.
_BOOKKEEPING = re.compile(
    "id|idx|index|unnamed|episode|ep|eps|traj|trajectory|step|timestep|frame|tick|time|timestamp|stamp|date|"
    "seed|reward|rew|return|rtg|discount|advantage|vf|logp|logprob|prob|logit|done|terminal|terminated|"
    "truncated|timeout|success|next|new|info|action|act|cmd|command|task|split|(is)?(first|last)"
)
_RECORDER_GROUPS = ("obs/timestamp/", "obs/controller_info/")  # DROID's clocks, and its operator's verdict
_BOOKKEEPING_NAMES = {
    "t",
    "ts",
    "dt",
    "value",
    "values",
    "weights",
    "score",
    "mask",
    "masks",
    "sequence_number",
}


def default_obs_keys(fields: Mapping[str, Field]) -> tuple[str, ...]:
    """robomimic's usual four if all exist, else every vector observation by name.

    Without observations they are the states, or else the numeric fields that are not bookkeeping.
    """
    vectors = sorted(name for name, f in fields.items() if f.kind == "array" and len(f.shape) <= 1)
    if all(f"obs/{key}" in vectors for key in _ROBOMIMIC_KEYS):
        return _ROBOMIMIC_KEYS
    observed = [f for f in fields.values() if f.role == "observation" and f.kind != "text"]
    if not observed:
        return _states(vectors) or unnamed_observations(fields)
    names = [name for name in vectors if name.startswith("obs/") and not name.startswith(_RECORDER_GROUPS)]
    return tuple(map(short_name, names or sorted(f.name for f in observed if f.kind == "array")))


def _states(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name.partition("/")[0] in ("states", "state"))


def unnamed_observations(fields: Mapping[str, Field]) -> tuple[str, ...]:
    """The `observable` fields, where none is known as an observation."""
    is_observed = any(field.role == "observation" and field.kind != "text" for field in fields.values())
    return () if is_observed else observable(fields)


def observable(fields: Mapping[str, Field]) -> tuple[str, ...]:
    """The vectors with no known role that are neither bookkeeping nor a part of the action."""
    vectors = [name for name, field in fields.items() if field.kind == "array" and len(field.shape) <= 1]
    if _states(vectors) or "action" not in fields or Packing.of(fields):
        return ()
    others = [fields[name] for name in sorted(vectors, key=natural_key) if fields[name].role == "other"]
    return tuple(f.name for f in others if not is_bookkeeping(f.name) and not _is_part(f, fields["action"]))


def is_bookkeeping(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    is_listed = any(_BOOKKEEPING.fullmatch(form) for word in words for form in (word, word.removesuffix("s")))
    return is_listed or name.lower() in _BOOKKEEPING_NAMES


def _is_part(field: Field, action: Field) -> bool:
    """Whether `--action-keys` joined a field into the action. Observing it would give the answer away."""
    name = field.source_name or field.name
    own = {name, f"{name}[0]", *(field.columns or ())}
    return not own.isdisjoint({action.source_name, *(action.columns or ())})


def is_glob(key: str) -> bool:
    return any(mark in key for mark in "*?[")


def matching_fields(fields: Iterable[Field], pattern: str) -> list[Field]:
    """The numeric fields whose name, or the names of all whose columns, a glob matches."""
    found = []
    for field in fields:
        names = (field.name, short_name(field.name), field.source_name or field.name)
        by_columns = field.columns and all(fnmatchcase(column, pattern) for column in field.columns)
        if field.kind == "array" and (by_columns or any(fnmatchcase(name, pattern) for name in names)):
            found.append(field)
    return found


def default_image_keys(fields: Mapping[str, Field]) -> tuple[str, ...]:
    names = sorted(camera.name for camera in camera_fields(fields))
    return tuple(map(short_name, names))


def find_field(fields: Mapping[str, Field], key: str) -> Field:
    """The field that a key names: the observation `obs/<key>` if there is one, else the field `key`."""
    for name in (f"obs/{key}", key):
        if name in fields:
            return fields[name]
    known = [short_name(name) for name, f in fields.items() if f.role != "next_observation"]
    raise unknown_name("field", key, known)


def find_extras(fields: Mapping[str, Field], keys: Sequence[str]) -> dict[str, Field]:
    """The fields that `extra_keys` names, by key. Here the field `key` goes before `obs/<key>`."""
    keys = [keys] if isinstance(keys, str) else keys
    return {key: fields.get(key) or find_field(fields, key) for key in keys}


def find_fields(fields: Mapping[str, Field], keys: Sequence[str], kind: str, option: str) -> list[Field]:
    """The fields that an option such as `obs_keys` names, all of which must be of one kind."""
    keys = [keys] if isinstance(keys, str) else keys
    found = [find_field(fields, key) for key in (_without_globs(fields, keys) if kind == "array" else keys)]
    for field in found:
        if field.kind != kind:
            remedy = {"image": "Name cameras in image_keys.", "array": "Name it in obs_keys."}
            raise UsageError(
                f"{option} takes {kind} fields, but '{field.name}' is of kind {field.kind}.",
                remedy.get(field.kind, ""),
            )
    if len({field.name for field in found}) < len(found):
        raise UsageError(f"{option} names a field twice: {', '.join(keys)}.")
    return found


def _without_globs(fields: Mapping[str, Field], keys: Sequence[str]) -> list[str]:
    """A glob stands for the fields that it matches, by name, but never for the action or what follows it."""
    ordered = [fields[name] for name in sorted(fields, key=natural_key)]
    candidates = [field for field in ordered if field.role in ("observation", "other")]
    if action := fields.get("action"):
        candidates = [f for f in candidates if f.role == "observation" or not _is_part(f, action)]
    result: list[str] = []
    for key in keys:
        is_name = not is_glob(key) or key in fields or f"obs/{key}" in fields
        if is_name or not (matched := matching_fields(candidates, key)):
            result.append(key)
        else:
            names = (short_name(field.name) for field in matched)
            result += [name for name in names if name not in result and name not in keys]
    return result


def chosen_obs_keys(fields: Mapping[str, Field], keys: Sequence[str]) -> tuple[str, ...]:
    """The keys of `--obs-keys`, checked and spelled one way; or the default ones if there are none."""
    if not keys:
        return default_obs_keys(fields)
    return tuple(short_name(field.name) for field in find_fields(fields, keys, "array", "--obs-keys"))
