"""The state dict of Diffusion Policy's normalizer, whose rules differ between its tasks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epistore.converters.exports import distinct
from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import Document, Fit, sample_std
from epistore.converters.trainers.trainer import Convention, Hint, Trainer
from epistore.prep.observations import find_fields
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, short_name
from epistore.schemas.stats import FieldStats

_PUSH_T_NO_RANGE = 1e-4
_ROBOMIMIC_NO_RANGE = 1e-7
_ARM_WIDTH = 10  # an absolute action: position, 6D rotation and gripper
_NAMES = ("scale", "offset", "input_stats.min", "input_stats.max", "input_stats.mean", "input_stats.std")


class _Entry(NamedTuple):
    """x becomes x * scale + offset."""

    scale: Array
    offset: Array
    min: Array
    max: Array
    mean: Array
    std: Array


_PIXELS = _Entry(*np.array([[2], [-1], [0], [1], [0.5], [12**-0.5]]))  # 0...1 onto -1...1, whatever the data


def _document(fit: Fit) -> Document:
    """`obs` is for its policies on vectors, and the keys by name for those on images."""
    observed = fit.observed("array") + fit.observed("image")
    named = distinct(observed, lambda field: short_name(field.name).replace(".", "_"))
    if taken := [key for key in ("obs", "action") if key in named]:
        cause = f"'{named[taken[0]].name}' would take the key '{taken[0]}'."
        raise UsageError(cause, "Leave it out with --drop.")
    sides = {key: fit.stats[field.name] for key, field in named.items() if field.kind == "array"}
    if joined := find_fields(fit.source.fields, fit.obs_keys, "array", "--obs-keys"):
        sides["obs"] = fit.joined(joined)
    sides["action"] = fit.action

    rule = _push_t_entry if fit.convention == "push-t" else _robomimic_entry
    entries = {key: rule(fit, key, of) for key, of in sides.items()}
    entries |= {key: _PIXELS for key, field in named.items() if field.kind == "image"}
    return {
        f"params_dict.{key}.{name}": values.astype(np.float32)
        for key, entry in entries.items()
        for name, values in zip(_NAMES, entry, strict=True)
    }


def _push_t_entry(fit: Fit, key: str, of: FieldStats) -> _Entry:
    of = replace(of, std=sample_std(of, fit.stats.left_alone if key == "action" else ()))
    if fit.mode == "zscore":
        scale = 1 / np.where(of.std < _PUSH_T_NO_RANGE, 1, of.std)
        return _Entry(scale, -of.mean * scale, of.min, of.max, of.mean, of.std)
    return _onto_unit_range(of, _PUSH_T_NO_RANGE)


def _robomimic_entry(fit: Fit, key: str, of: FieldStats) -> _Entry:
    """Unlike Push-T's, these record the population's std."""
    if fit.mode != "minmax":
        cause = f"Diffusion Policy has no {fit.mode} mode on robomimic tasks."
        raise UsageError(cause, "Leave --mode out, or use --convention push-t.")
    if key == "action" and fit.convention == "robomimic-abs":
        return _absolute_action(of)
    if key == "action" or key.endswith("quat"):
        return _scaled(of, 1)
    if key == "obs":
        largest = float(np.abs([of.min, of.max]).max())
        return _scaled(of, 1 / (largest or 1))
    return _onto_unit_range(of, _ROBOMIMIC_NO_RANGE)


def _absolute_action(of: FieldStats) -> _Entry:
    width = len(of.mean)
    if width not in (_ARM_WIDTH, 2 * _ARM_WIDTH):
        raise UsageError(
            f"Diffusion Policy's absolute actions have 10 dimensions for each arm, but these have {width}.",
            "Add --rotation-6d." if width in (7, 14) else "Choose them with --action-keys.",
            flags=["--rotation-6d"] if width in (7, 14) else [],
        )
    not_positions = tuple(n for n in range(width) if n % _ARM_WIDTH >= 3)
    return _onto_unit_range(of.with_identity(not_positions), _ROBOMIMIC_NO_RANGE)


def _onto_unit_range(of: FieldStats, no_range: float) -> _Entry:
    is_flat = of.max - of.min < no_range
    scale = 2 / np.where(is_flat, 2, of.max - of.min)
    offset = np.where(is_flat, -of.min, -of.min * scale - 1)
    return _Entry(scale, offset, of.min, of.max, of.mean, of.std)


def _scaled(of: FieldStats, scale: float) -> _Entry:
    return _Entry(np.full_like(of.mean, scale), np.zeros_like(of.mean), of.min, of.max, of.mean, of.std)


def _hint(fit: Fit) -> Hint:
    if not fit.has_format("robomimic") and "obs/robot0_eef_pos" not in fit.source.fields:
        return Hint("push-t", "The data does not look like robomimic's")
    action = fit.action
    # Their size tells nothing, as robosuite records relative commands before it clips them to 1.
    moves_both_ways = (action.min[:3] <= 0).all() and (action.max[:3] >= 0).all()
    if moves_both_ways:
        return Hint("robomimic", "The data is robomimic's, with actions that look relative")
    if len(action.mean) in (7, 14, _ARM_WIDTH, 2 * _ARM_WIDTH):
        return Hint("robomimic-abs", "The data is robomimic's, with actions that look absolute")
    return Hint("robomimic", "The data is robomimic's", is_weak=True)


DIFFUSION_POLICY = Trainer(
    "normalizer.pt",
    _document,
    formulas.BOUNDED_MODES,
    observes="all",
    conventions={
        "push-t": Convention("every dimension is scaled by itself"),
        "robomimic": Convention("actions and quaternions are not scaled, and obs by one number"),
        "robomimic-abs": Convention("as robomimic, but the actions' positions are scaled"),
    },
    hint=_hint,
)
