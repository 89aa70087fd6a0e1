"""The named runs of columns in GR00T's `modality.json`, which a source keeps in its metadata."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from epistore.schemas.fields import Field
from epistore.schemas.source import Origin

_USUAL_KEYS = {"state": "observation.state", "action": "action"}


def groups_of(origin: Origin, field: Field) -> dict[str, range]:
    """The columns of each group of a field."""
    modality, side = origin.metadata.get("modality"), _side(field)
    entries = modality.get(side) if isinstance(modality, dict) else None
    if not isinstance(entries, dict):
        return {}
    return {name: range(own["start"], own["end"]) for name, own in entries.items() if _is_of(own, field)}


def regrouped(origin: Origin, field: Field, columns: Sequence[int]) -> Origin:
    """An origin whose groups tell where they lie among `columns`. Those that lie in no one run go."""
    groups = groups_of(origin, field)
    if not groups:
        return origin
    modality, side = origin.metadata["modality"], _side(field)
    entries = dict(modality[side])
    for name, group in groups.items():
        places = [columns.index(column) for column in group if column in columns]
        is_run = bool(places) and places == list(range(places[0], places[-1] + 1))
        is_broken_rotation = entries[name].get("rotation_type") and len(places) < len(group)
        if is_run and not is_broken_rotation:
            entries[name] = entries[name] | {"start": places[0], "end": places[-1] + 1}
        else:
            del entries[name]
    return replace(origin, metadata=origin.metadata | {"modality": modality | {side: entries}})


def _side(field: Field) -> str:
    return "action" if field.name.partition("/")[0] == "action" else "state"


def _is_of(entry: Any, field: Field) -> bool:
    if not isinstance(entry, dict) or not all(isinstance(entry.get(key), int) for key in ("start", "end")):
        return False
    key = entry.get("original_key") or _USUAL_KEYS[_side(field)]
    return key == (field.source_name or field.name) and 0 <= entry["start"] < entry["end"] <= field.width
