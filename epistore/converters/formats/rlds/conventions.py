"""What RLDS and Open X-Embodiment mean by their keys: the task, the action and the attributes."""

import math
from collections.abc import Iterable, Mapping, Sequence

from epistore.converters.assembly.keys.naming import STEP_LANGUAGE_KEYS
from epistore.converters.formats.rlds.features import UNKNOWN_SIDE, Leaf
from epistore.schemas.fields import TEXT, Field
from epistore.schemas.limits import MAX_METADATA_VALUES
from epistore.schemas.source import Account
from epistore.schemas.wording import listing, natural_key

MARKS = ("is_first", "is_last", "is_terminal", "invalid", "episode_metadata/invalid")
_MOTION = ("action/world_vector", "action/rotation_delta")
_GRIPPERS = ("action/gripper_closedness_action", "action/open_gripper")
_NO_COMMAND = "action/terminate_episode"
_METADATA = "episode_metadata/"


def language_leaves(leaves: Iterable[Leaf], names: Mapping[str, str]) -> list[Leaf]:
    """Those that may hold the task: texts before codes, and those of steps before those of the episode."""
    found = []
    for leaf in leaves:
        word = names.get(leaf.key, leaf.key).rpartition("/")[2]
        is_text = leaf.dtype == TEXT and leaf.shape in ((), (1,))
        is_coded = leaf.is_per_step and word == "instruction" and leaf.dtype in ("int32", "int64", "uint8")
        is_coded = is_coded and len(leaf.shape) == 1 and leaf.shape[0] > 1
        is_plain = leaf.encoding == "none" and leaf.depth == int(leaf.is_per_step)
        if word in STEP_LANGUAGE_KEYS and is_plain and (is_text or is_coded):
            found.append((is_coded, not leaf.is_per_step, STEP_LANGUAGE_KEYS.index(word), leaf))
    return [leaf for *_, leaf in sorted(found)]


def action_parts(fields: Mapping[str, Field], account: Account) -> list[str]:
    """The fields that make the action of a dataset whose action is a dict, in order."""
    parts = [name for name, field in fields.items() if name.startswith("action/") and field.kind == "array"]
    if _MOTION[0] in parts:
        grippers = [name for name in _GRIPPERS if name in parts]
        return [name for name in _MOTION if name in parts] + grippers[:1]
    parts = sorted((name for name in parts if name != _NO_COMMAND), key=natural_key)
    if len(parts) > 1:
        account.warn(
            "ambiguous",
            f"The action's parts have no conventional order, so they are joined by name: {listing(parts)}. "
            "Choose them and their order with --action-keys.",
        )
    return parts


def is_episode_array(leaf: Leaf) -> bool:
    """Whether a feature beside the steps is too large for an attribute, and has one shape."""
    if leaf.is_per_step or leaf.depth:
        return False
    is_fixed = leaf.dtype != TEXT and UNKNOWN_SIDE not in leaf.shape
    return leaf.encoding == "image" or (is_fixed and math.prod(leaf.shape) > MAX_METADATA_VALUES)


def episode_names(leaves: Sequence[Leaf]) -> dict[str, str]:
    """By key, the names of the features beside the steps."""
    keys = {leaf.key for leaf in leaves if not leaf.is_per_step}
    return {key: key if key.removeprefix(_METADATA) in keys else key.removeprefix(_METADATA) for key in keys}
