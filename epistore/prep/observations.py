"""Which fields make up a dataset's observation."""

from collections.abc import Mapping, Sequence

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Field, short_name

_ROBOMIMIC_KEYS = ("object", "robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")


def default_obs_keys(fields: Mapping[str, Field]) -> tuple[str, ...]:
    """robomimic's usual four if all exist, else every vector observation by name, else the states."""
    vectors = sorted(name for name, f in fields.items() if f.kind == "array" and len(f.shape) <= 1)
    if all(f"obs/{key}" in vectors for key in _ROBOMIMIC_KEYS):
        return _ROBOMIMIC_KEYS
    observed = [f for f in fields.values() if f.role == "observation" and f.kind != "text"]
    if not observed:
        return tuple(name for name in vectors if name.partition("/")[0] in ("states", "state"))
    names = [name for name in vectors if name.startswith("obs/")]
    return tuple(map(short_name, names or sorted(f.name for f in observed if f.kind == "array")))


def default_image_keys(fields: Mapping[str, Field]) -> tuple[str, ...]:
    cameras = (f.name for f in fields.values() if f.kind == "image" and f.role != "next_observation")
    return tuple(map(short_name, sorted(cameras)))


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
    found = [find_field(fields, key) for key in ([keys] if isinstance(keys, str) else keys)]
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


def chosen_obs_keys(fields: Mapping[str, Field], keys: Sequence[str]) -> tuple[str, ...]:
    """The keys of `--obs-keys`, checked and spelled one way; or the default ones if there are none."""
    if not keys:
        return default_obs_keys(fields)
    return tuple(short_name(field.name) for field in find_fields(fields, keys, "array", "--obs-keys"))
