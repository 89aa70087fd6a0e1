"""Which fields a demonstration window gives, and over how many slots."""

from collections.abc import Mapping, Sequence

from epistore.prep.observations import find_extras, find_field
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Field, Ints, next_name, short_name
from epistore.schemas.windows import whole_number
from epistore.store.reader import Store

_OWN_KEYS = ("obs", "action", "mask", "images", "next_obs", "next_images", "goal_obs", "goal_images")


def checked_extras(fields: Mapping[str, Field], keys: Sequence[str], seen: list[Field]) -> dict[str, Field]:
    """The fields that `extra_keys` names. `seen` are the observations and cameras that an item has."""
    extras = find_extras(fields, keys)
    for key, field in extras.items():
        if key in _OWN_KEYS or field.kind == "text":
            why = "is text, and so no tensor" if field.kind == "text" else "is a key of every item"
            raise UsageError(f"extra_keys names '{key}', which {why}.", "Take it out.")
        if field in seen:
            cause = f"extra_keys names '{key}', which is an observation of this dataset already."
            raise UsageError(cause, "To see more of its slots, use horizons.")
    return extras


def slot_counts(
    fields: Mapping[str, Field],
    extras: Mapping[str, Field],
    horizons: Mapping[str, int],
    limits: Mapping[str, int],
    remedy: str,
) -> dict[str, int]:
    """The counts of `horizons` by field name. `limits` has the most for each field of an item."""
    counts = {}
    for key, count in horizons.items():
        name = (extras.get(key) or find_field(fields, key)).name
        if name not in limits:
            raise unknown_name("field of an item", key, [short_name(name) for name in limits])
        if whole_number(f"horizons[{key!r}]", count) > limits[name]:
            raise UsageError(f"horizons[{key!r}] is {count}, but a window has {limits[name]} slots.", remedy)
        counts[name] = count
    return counts


def check_has_next(store: Store, seen: Sequence[Field], episodes: Ints) -> None:
    for field in seen:
        if next_name(field.name) not in store.fields and not store.has_final(field.name)[episodes].all():
            raise UsageError(
                f"next_obs and goal_obs need the observation after each episode's last step, "
                f"and '{field.name}' has none in some episodes.",
                "Convert a source with next_obs or one more observation than actions, and keep them.",
            )
