"""Working out, from one item of each part, the keys and shapes of a mixture's batch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from epistore.batches.base import Item
from epistore.batches.mixture.cameras import CAMERA_KEYS
from epistore.batches.mixture.entries import SAME_SETTINGS, Entry, Padded, Path, Texts, check_agreement
from epistore.batches.mixture.parts import Part
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array
from epistore.schemas.windows import whole_number
from epistore.schemas.wording import listing

_MASK_KEYS = {"obs": "obs_dim_mask", "action": "action_dim_mask"}


def plan_values(parts: Sequence[Part], pad_dims: int | None) -> tuple[list[Entry], dict[Path, Array]]:
    """The entries that are no cameras, and the dimension masks with a row for each part."""
    values = {part.name: dict(_leaves(part.sample)) for part in parts}
    _check_same_keys(values)
    widths: dict[Path, int] = {}
    masks: dict[Path, Array] = {}
    first = parts[0]
    for side, keys in (("obs", first.data._obs_vectors), ("action", first.data._action_vectors)):
        if vectors := [key for key in keys if _is_vector(first, side, key)]:
            mask = masks[_MASK_KEYS[side],] = _dimension_masks(parts, side, vectors[0], pad_dims)
            widths |= {(key,): mask.shape[1] for key in vectors}
    if ("actions_mask",) in values[first.name]:
        widths["actions_mask",] = widths["actions",]
        widths["buttons",] = max(part.sample["buttons"].shape[-1] for part in parts)
    entries = [
        _entry(path, {name: own[path] for name, own in values.items()}, widths.get(path))
        for path in values[first.name]
    ]
    return entries, masks


def _leaves(batch: Item, above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in batch.items():
        if not above and key in (*CAMERA_KEYS, *_MASK_KEYS.values()):
            continue
        if isinstance(value, dict):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _check_same_keys(values: Mapping[str, Mapping[Path, Any]]) -> None:
    paths = list(dict.fromkeys(path for own in values.values() for path in own))
    lacking = {name: ["/".join(path) for path in paths if path not in own] for name, own in values.items()}
    if any(lacking.values()):
        details = [f"{name} has no {listing(keys)}" for name, keys in lacking.items() if keys]
        remedy = f"{SAME_SETTINGS} Different observations are joined and padded, unless dict_obs is set."
        raise UsageError("the parts' items have different keys.", remedy, details=details)


def _is_vector(part: Part, side: str, key: str) -> bool:
    """Observations by name are none, nor is an action that is one class."""
    values = part.sample.get(key)
    if not isinstance(values, np.ndarray):
        return False
    is_class = side == "action" and values.dtype.kind in "iu" and not part.data._action().shape
    return values.ndim > 1 and (not is_class or _MASK_KEYS[side] in part.sample)


def _dimension_masks(parts: Sequence[Part], side: str, key: str, pad_dims: int | None) -> Array:
    widths = {part.name: part.sample[key].shape[-1] for part in parts}
    widest = max(widths, key=widths.__getitem__)
    width = widths[widest] if pad_dims is None else whole_number("pad_dims", pad_dims)
    if width < widths[widest]:
        cause = f"pad_dims is {width}, but {key} of the part '{widest}' has {widths[widest]} dimensions."
        raise UsageError(cause, f"Raise it to {widths[widest]} or more.")
    masks = np.zeros((len(parts), width), bool)
    for mask, part in zip(masks, parts, strict=True):
        if _MASK_KEYS[side] in part.sample:  # the part pads too
            own = part.sample[_MASK_KEYS[side]][0]
        elif "actions_mask" in part.sample:  # a gamepad's tokenizer does
            own = part.sample["actions_mask"][0, 0]
        else:
            own = True
        mask[: widths[part.name]] = own
    return masks


def _entry(path: Path, samples: Mapping[str, Any], width: int | None) -> Entry:
    if all(isinstance(sample, list) for sample in samples.values()):
        return Texts(path, (), np.dtype(object))
    arrays = {name: np.asarray(sample) for name, sample in samples.items()}
    shapes = {own.shape[1:] if width is None else (*own.shape[1:-1], width) for own in arrays.values()}
    check_agreement(path, shapes, arrays)
    is_padded = width is not None and any(own.shape[-1] < width for own in arrays.values())
    kind = Padded if is_padded else Entry
    return kind(path, shapes.pop(), next(iter(arrays.values())).dtype)
