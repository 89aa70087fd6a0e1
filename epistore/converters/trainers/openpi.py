"""openpi's `norm_stats.json`. It fits after its data transforms, which for ALOHA change the values."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import Document, Fit, pick
from epistore.converters.trainers.trainer import Convention, Hint, RowMaps, Trainer
from epistore.prep.actions.deltas import state_fields
from epistore.schemas.chunking import spell
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field

_ALOHA_WIDTH = 14  # six joints and a gripper, for each arm
_MIRRORED = (1, 2, 8, 9)
_GRIPPERS = (6, 13)
_JOINTS = tuple(n for n in range(_ALOHA_WIDTH) if n not in _GRIPPERS)

# ALOHA records a gripper from 0 (closed) to 1 (open). These are the two ends in other units.
_FINGER_METRES = (0.01844, 0.058)
_MOTOR_RADIANS = (-0.6213, 1.4910)
_PI_RADIANS = (0.5476, 1.6296)
_LINK_METRES = 0.036
_HORN_METRES = 0.022


def _document(fit: Fit) -> Document:
    chunking = fit.stats.chunking
    if chunking is None:
        fit.warnings.append(
            "openpi fits on chunks of actions: add its --horizon, and --delta if it uses deltas."
        )
    elif fit.convention == "aloha" and chunking.delta not in ((), _JOINTS):
        fit.warnings.append(
            f"openpi takes deltas of ALOHA's joints, and not of its grippers: use --delta {spell(_JOINTS)}."
        )
    sides = {"state": fit.joined(fit.states), "actions": fit.action}
    return {"norm_stats": {key: pick(of, ("mean", "std", "q01", "q99")) for key, of in sides.items()}}


def _adapt_to_pi(fields: Mapping[str, Field], state_keys: Sequence[str]) -> RowMaps:
    states = state_fields(fields, state_keys, "--state-keys")
    state_width = sum(field.width for field in states)
    action_width = fields["action"].width if "action" in fields else 0
    if state_width != _ALOHA_WIDTH or action_width != _ALOHA_WIDTH:
        raise UsageError(
            f"--convention aloha needs a state and an action of {_ALOHA_WIDTH} dimensions, "
            f"but they have {state_width} and {action_width}.",
            "Choose them with --state-keys and --action-keys, or use --convention raw.",
        )
    maps = {"action": partial(_adapt_rows, first=0, gripper=_commanded_gripper)}
    first = 0
    for field in states:
        maps[field.name] = partial(_adapt_rows, first=first, gripper=_observed_gripper)
        first += field.width
    return maps


def _adapt_rows(rows: Array, first: int, gripper: Callable[[Array], Array]) -> Array:
    """For a field that holds the robot's dimensions from `first` on."""
    width = math.prod(rows.shape[1:])
    values = rows.reshape(len(rows), width).astype(np.float64)
    dimensions = np.arange(first, first + width)
    values[:, np.isin(dimensions, _MIRRORED)] *= -1
    is_gripper = np.isin(dimensions, _GRIPPERS)
    values[:, is_gripper] = gripper(values[:, is_gripper])
    return values.reshape(rows.shape)


def _observed_gripper(opening: Array) -> Array:
    """The state has the finger's travel. The motor's angle follows from it by the law of cosines."""
    travel = _between(_FINGER_METRES, opening)
    with np.errstate(all="ignore"):
        sine = (travel**2 + _HORN_METRES**2 - _LINK_METRES**2) / (2 * travel * _HORN_METRES)
    angle = np.arcsin(sine.clip(-1, 1))
    closed, opened = _PI_RADIANS
    return np.asarray((angle - closed) / (opened - closed))


def _commanded_gripper(opening: Array) -> Array:
    """The action has the motor's angle already, which openpi shifts and does not scale."""
    return _between(_MOTOR_RADIANS, opening) - _PI_RADIANS[0]


def _between(ends: tuple[float, float], share: Array) -> Array:
    return ends[0] + share * (ends[1] - ends[0])


def _hint(fit: Fit) -> Hint | None:
    if len(fit.action.mean) != _ALOHA_WIDTH or sum(field.width for field in fit.states) != _ALOHA_WIDTH:
        return None
    if fit.convention == "aloha":
        lowest, highest = _commanded_gripper(np.array([-1.0, 2.0]))
        if any(fit.action.q01[n] < lowest or fit.action.q99[n] > highest for n in _GRIPPERS):
            return Hint("raw", "The action's dimensions 6 and 13 go far past the 0 to 1 of ALOHA's grippers")
        return None
    robots = [str(origin.metadata.get("robot_type")).lower() for origin in fit.source.origins]
    if fit.has_format("aloha") or any("aloha" in robot for robot in robots):
        return Hint("aloha", "The data is ALOHA's")
    return Hint("aloha", "The state and the action have 14 dimensions, as ALOHA's do", is_weak=True)


OPENPI = Trainer(
    "norm_stats.json",
    _document,
    {"quantile": formulas.quantile(1e-6), "zscore": formulas.zscore(1e-6)},
    conventions={
        "raw": Convention("the values as they were recorded"),
        "aloha": Convention("the values after adapt_to_pi, which openpi's ALOHA configs apply", _adapt_to_pi),
    },
    hint=_hint,
)
