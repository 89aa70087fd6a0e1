"""What a normalizer is fitted from: a mode for each field, and the statistics of arrays in memory."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from epistore.prep.frameworks import as_numbers, framework_of
from epistore.prep.observations import find_field
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field
from epistore.schemas.stats import QUANTILES, FieldStats, Stats

Normalize = str | Mapping[str, str | None] | None

_SIDES = ("obs", "action")


def choose_modes(
    fields: Mapping[str, Field], observed: Sequence[Field], normalize: Normalize
) -> dict[str, str | None]:
    """The mode of each observation, and of the action if there is one, by the field's name."""
    if not isinstance(normalize, Mapping):
        normalize = dict.fromkeys(_SIDES, normalize)
    named = {find_field(fields, key).name: mode for key, mode in normalize.items() if key not in _SIDES}
    if unused := sorted(set(named) - {field.name for field in observed}):
        raise UsageError(
            f"normalize names '{unused[0]}', which is neither in obs_keys nor the action.",
            "Only those are normalized: add it to obs_keys, or take it out of normalize.",
        )
    modes = {field.name: named.get(field.name, normalize.get("obs", "minmax")) for field in observed}
    if "action" in fields:
        modes["action"] = normalize.get("action", "minmax")
    return modes


def measure_arrays(obs: Any, actions: Any) -> tuple[dict[str, Field], Stats]:
    """The fields and statistics that a store of these values would have."""
    if isinstance(obs, Mapping):
        steps = {f"obs/{key}": _steps(values, f"obs[{key!r}]") for key, values in obs.items()}
    else:
        steps = {"obs/obs": _vectors(_steps(obs, "obs"))}
    steps["action"] = _vectors(_steps(actions, "actions"))
    fields = {name: Field.of(name, "float64", values.shape[1:]) for name, values in steps.items()}
    measures = {name: _measures(values.reshape(len(values), -1)) for name, values in steps.items()}
    return fields, Stats(None, np.arange(0), measures)


def _steps(given: Any, what: str) -> Array:
    numbers = as_numbers(given, what)
    values = framework_of(numbers).to_numpy(numbers)
    if not values.ndim or 0 in values.shape[: max(1, values.ndim - 1)]:
        raise UsageError(f"{what} has shape {values.shape}, and so no steps.", "Pass [steps, dimensions].")
    if not (finite := np.isfinite(values)).all():
        place = np.argwhere(~finite)[0].tolist()
        raise UsageError(f"{what}{place} is {values[tuple(place)]}.", "Leave such steps out.")
    return values


def _vectors(values: Array) -> Array:
    """[steps, dimensions], where every axis but the last counts steps."""
    if values.ndim == 1:
        return values[:, None]
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])


def _measures(rows: Array) -> FieldStats:
    finite = np.full(rows.shape[1], len(rows))
    quantiles = np.quantile(rows, list(QUANTILES.values()), axis=0)
    return FieldStats(len(rows), finite, rows.min(0), rows.max(0), rows.mean(0), rows.std(0), *quantiles)
