"""Transforms that make the `action` field."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from epistore.converters.assembly.keys.naming import names_counter
from epistore.jobs.transforms.base import Mapped, Renamed
from epistore.jobs.transforms.fields import move_aside
from epistore.prep.actions.rotations import QuaternionOrder, has_quaternions, to_rotation_6d
from epistore.prep.casting import widen, widest
from epistore.prep.observations import is_glob, matching_fields
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.source import Source
from epistore.schemas.wording import natural_key

_JOINT = re.compile(r"joint|motor|wrist|elbow|forearm|shoulder|qpos|^[jq]_?\d", re.IGNORECASE)
_ARM: tuple[str, ...] = ("x", "y", "z", "r00", "r01", "r02", "r10", "r11", "r12", "gripper")
_ORDERS = "--quaternion-order xyzw (robosuite, ROS, SciPy) or --quaternion-order wxyz (MuJoCo, Isaac Lab 2)"
_SAMPLES, _SAMPLE_ROWS = 8, 64


@dataclass(frozen=True)
class JoinActions:
    """Joins the fields of `--action-keys` into `action`. Without keys, those under `action/` are joined.

    `keeps` tells, by name and source name, whether a part also remains a field of its own.
    """

    keys: tuple[str, ...]
    keeps: Callable[[str, str | None], bool]

    def __call__(self, source: Source) -> Source:
        parts = self._named_parts(source) if self.keys else _usual_parts(source)
        if not parts:
            return source
        left_out = {n: f.source_name for n, f in source.fields.items() if not self.keeps(n, f.source_name)}
        others, notes = {}, []
        for name, field in source.fields.items():
            is_used_up = field in parts and (name.startswith("action/") or _is_the_action(parts))
            if name in left_out or is_used_up:
                continue
            others[name] = field
            if name.partition("/")[0] == "action":
                others[name], note = move_aside(source, field, _spare_name(field))
                notes.append(note)
        result = _WithAction(source, others, parts)
        result.account.left_out |= left_out
        result.account.notes += notes
        if not _is_the_action(parts):
            joined = ", ".join(f"{part.source_name or part.name} ({part.width})" for part in parts)
            result.account.note(f"action is joined from {joined}, as {result.fields['action'].dtype}.")
        if not self.keys and _are_alternatives(parts):
            result.account.warn(
                "ambiguous",
                "action joins both positions and velocities, which are usually two forms of one command. "
                "Choose those that the robot was driven by with --action-keys.",
            )
        return result

    def _named_parts(self, source: Source) -> list[Field]:
        spelled = [field for part in (*source.members(), source) for field in part.fields.values()]
        known = {
            f.source_name: source.fields[f.name] for f in spelled if f.source_name and f.name in source.fields
        }
        known |= source.fields
        keys = [name for key in self.keys for name in _expanded(key, source, known)]
        for key in keys:
            if key not in known:
                raise unknown_name(
                    "per-step field for --action-keys", key, [*known, *source.account.left_out]
                )
            if known[key].kind != "array":
                raise UsageError(f"--action-keys takes numbers, but '{key}' is of kind {known[key].kind}.")
        return list({known[key].name: known[key] for key in keys}.values())


def _expanded(key: str, source: Source, known: Collection[str]) -> list[str]:
    """The fields that a glob matches, in the source's order. Where that is the alphabet's, 2 is before 10."""
    if key in known or not is_glob(key):
        return [key]
    candidates = (field for field in source.fields.values() if field.role != "next_observation")
    names = [field.name for field in matching_fields(candidates, key)]
    if names == sorted(names):
        names.sort(key=natural_key)
    return names or [key]


def _spare_name(field: Field) -> str:
    """For what would clash with the joined action: its name in the source, unless that clashes too."""
    own = field.source_name or field.name
    return f"source_{own}" if own.partition("/")[0] == "action" else own


def _usual_parts(source: Source) -> list[Field]:
    if "action" in source.fields:
        return []
    for member in source.members():
        if member.action_parts:
            return [source.fields[name] for name in member.action_parts]
    fields = [source.fields[name] for name in sorted(source.fields, key=natural_key)]
    parts = [field for field in fields if field.name.startswith("action/") and field.kind == "array"]
    return [part for part in parts if not _counts_steps(source, part)] or parts


def _counts_steps(source: Source, field: Field) -> bool:
    """As AgiBot's `action/joint/index` does. A name alone cannot tell, since a finger is an index too."""
    if field.width != 1 or not names_counter(field.name):
        return False
    longest = int(source.episodes.lengths.argmax())
    start, stop = int(source.episodes.starts[longest]), int(source.episodes.ends[longest])
    values = source.read([field.name], start, stop)[field.name].ravel()
    is_clock = "time" in field.name.rpartition("/")[2].lower()
    return len(values) > 2 and bool((values[1:] > values[:-1]).all() and (is_clock or not (values % 1).any()))


def _are_alternatives(parts: Sequence[Field]) -> bool:
    names = {part.name for part in parts}
    return any("position" in name and name.replace("position", "velocity") in names for name in names)


def _is_the_action(parts: Sequence[Field]) -> bool:
    return [part.name for part in parts] == ["action"]


class _WithAction(Renamed):
    """The `others` of a source's fields, and an action that is its `parts` side by side."""

    def __init__(self, inner: Source, others: dict[str, Field], parts: Sequence[Field]) -> None:
        super().__init__(inner, others)
        self._parts = parts
        columns = tuple(column for part in parts for column in _column_names(part))
        action = Field.of(
            "action",
            widest(part.dtype for part in parts),
            (sum(part.width for part in parts),),
            columns=parts[0].columns if _is_the_action(parts) else columns,
            source_name=(parts[0].source_name or parts[0].name) if len(parts) == 1 else None,
        )
        self.fields = {**self.fields, "action": action}

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        if "action" not in names:
            return super().read(names, start, stop)
        old = {name: self._old[name] for name in names if name != "action"}
        needed = dict.fromkeys([*old.values(), *(part.name for part in self._parts)])
        found = self.inner.read(list(needed), start, stop)
        dtype = self.fields["action"].dtype
        flat = [widen(found[p.name], dtype, p.name).reshape(stop - start, p.width) for p in self._parts]
        return {name: found[own] for name, own in old.items()} | {"action": np.concatenate(flat, 1)}

    def take_episodes(self, chosen: Ints) -> Self:
        return super().take_episodes(chosen)


def _column_names(field: Field) -> Sequence[str]:
    name = field.source_name or field.name
    if field.columns:
        return field.columns
    return [name] if field.width == 1 else [f"{name}[{i}]" for i in range(field.width)]


@dataclass(frozen=True)
class RotationsTo6d:
    """`--rotation-6d`: replaces each arm's rotation by two rows of its matrix.

    The rotations are axis-angle, or with `quaternion_order` quaternions.
    """

    quaternion_order: QuaternionOrder | None = None

    def __call__(self, source: Source) -> Source:
        action = source.fields.get("action")
        if action is None:
            raise UsageError(
                "--rotation-6d needs actions, and there are none.", "Name them with --action-keys."
            )
        if self.quaternion_order is None:
            _check_axis_angle(source, action)
            form, arm = "axis-angle", _ARM
        elif action.width in (7, 8, 14, 16):
            form, arm = f"{self.quaternion_order} quaternions", _ARM if action.width % 8 == 0 else _ARM[:-1]
        else:
            raise UsageError(
                "--quaternion-order needs actions of width 7, 8, 14 or 16 (position, quaternion and perhaps "
                f"a gripper for one or two arms), but they have width {action.width}.",
                "Choose the absolute actions with --action-keys.",
            )
        columns = arm if action.width < 14 else tuple(f"arm{side}_{name}" for side in (0, 1) for name in arm)
        dtype = action.dtype if action.dtype.startswith("float") else "float64"
        rotated = action.replace(dtype=dtype, shape=(len(columns),), columns=columns)
        result = Mapped(source, [rotated], self._rotate)
        if self.quaternion_order is not None:
            if not has_quaternions(_sample(source)):
                result.account.warn(
                    "ambiguous",
                    "--quaternion-order takes dimensions 3 to 6 for a quaternion, but their length is not 1, "
                    "or they never turn. If they are axis-angle and a gripper, leave the flag out.",
                )
        elif sign := _sign_of_joints(source, action):
            result.account.warn(
                "ambiguous",
                f"--rotation-6d takes dimensions 3 to 5 for an axis-angle rotation, but {sign}. "
                "If the actions are joint positions, leave the flag out.",
            )
        result.account.note(f"action has 6D rotations for {form}: width {action.width} to {len(columns)}.")
        return result

    def _rotate(self, actions: Array, field: Field) -> Array:
        return to_rotation_6d(actions.reshape(len(actions), field.width), self.quaternion_order)


def _check_axis_angle(source: Source, action: Field) -> None:
    if action.width in (7, 8, 14, 16) and has_quaternions(_sample(source)):
        raise UsageError(
            "--rotation-6d expects axis-angle rotations, but the actions hold quaternions: "
            "the four numbers after a position have length 1.",
            f"Their order cannot be told from the numbers. Add {_ORDERS}.",
        )
    if action.width not in (7, 14):
        raise UsageError(
            "--rotation-6d needs actions of width 7 or 14 (position, axis-angle and gripper for "
            f"one or two arms), but they have width {action.width}.",
            "Leave the flag out, or choose the absolute actions with --action-keys.",
        )


def _sample(source: Source) -> Array:
    """Some actions from all over the source."""
    steps = source.episodes.steps
    starts = range(0, steps, max(_SAMPLE_ROWS, steps // _SAMPLES))
    runs = [source.read(["action"], start, min(start + _SAMPLE_ROWS, steps))["action"] for start in starts]
    return np.concatenate(runs).reshape(-1, source.fields["action"].width)


def _sign_of_joints(source: Source, action: Field) -> str | None:
    if named := [name for name in (action.columns or ())[3:6] if _JOINT.search(name)]:
        return f"the column '{named[0]}' looks like a joint"
    if any(origin.format == "aloha" for origin in source.origins):
        return "ALOHA records joints"
    return None
