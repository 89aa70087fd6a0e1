"""A source as the recipe wants it stored: actions packed, cameras resized."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from epistore.prep.actions.rotations import to_rotation_6d
from epistore.prep.casting import widen, widest
from epistore.prep.images import channels_first, is_colour, resize_frames, resized_shape
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.wording import natural_key

_JOINT = re.compile(r"joint|motor|wrist|elbow|forearm|shoulder|qpos|^[jq]_?\d", re.IGNORECASE)
_ARM = ("x", "y", "z", "r00", "r01", "r02", "r10", "r11", "r12", "gripper")


class Shaped(Source):
    def __init__(self, source: Source, recipe: Recipe) -> None:
        self._source, self._recipe = source, recipe
        self.episode_fields = source.episode_fields
        self.origins = source.origins
        self.account = source.account
        self.reads_together = source.reads_together
        self._inputs = {name: name for name in source.fields}  # for each field, its name in `source`
        self._parts = self._action_parts()
        fields = {}
        for name, field in source.fields.items():
            if not recipe.keeps(name, field.source_name):
                self.account.left_out[name] = field.source_name
            elif not (name.startswith("action/") and field in self._parts):
                field = self._swapped(self._resized(self._moved_aside(field)))
                fields[field.name] = field
        if self._parts:
            fields["action"] = self._packed_field()
        if recipe.resize and not any(field.kind == "image" for field in fields.values()):
            self.account.notes.append("--resize changes nothing: there are no images.")
        if recipe.bgr and not any(map(is_colour, fields.values())):
            self.account.notes.append("--bgr changes nothing: there are no colour images.")
        self.fields = dict(sorted(fields.items(), key=lambda item: _place(item[1])))
        finals = source.episodes.finals
        kept = [name for name in self.fields if name != "action" and self._inputs[name] in finals]
        self.episodes = source.episodes.replace(finals={name: finals[self._inputs[name]] for name in kept})

    def _action_parts(self) -> list[Field]:
        """The fields that make up the action, or none if the source's own is stored as it is."""
        fields, keys = self._source.fields, self._recipe.action_keys
        known = {field.source_name: field for field in fields.values() if field.source_name} | dict(fields)
        for key in keys:
            if key not in known:
                raise unknown_name("per-step field for --action-keys", key, [*known, *self.account.left_out])
            if known[key].kind != "array":
                raise UsageError(f"--action-keys takes numbers, but '{key}' is of kind {known[key].kind}.")
        if keys:
            return [known[key] for key in keys]
        if "action" in fields:
            return [fields["action"]] if self._recipe.rotation_6d else []
        parts = [fields[name] for name in sorted(fields, key=natural_key) if name.startswith("action/")]
        if self._recipe.rotation_6d and not parts:
            raise UsageError(
                "--rotation-6d needs actions, and there are none.", "Name them with --action-keys."
            )
        return [part for part in parts if part.kind == "array"]

    def _packed_field(self) -> Field:
        parts, notes = self._parts, self.account.notes
        dtype, width = widest(part.dtype for part in parts), sum(part.width for part in parts)
        columns = parts[0].columns
        if [part.name for part in parts] != ["action"]:
            columns = tuple(column for part in parts for column in _columns(part))
            joined = ", ".join(f"{part.source_name or part.name} ({part.width})" for part in parts)
            notes.append(f"action is joined from {joined}, as {dtype}.")
        if self._recipe.rotation_6d:
            if width not in (7, 14):
                raise UsageError(
                    "--rotation-6d needs actions of width 7 or 14 (position, axis-angle and gripper for "
                    f"one or two arms), but they have width {width}.",
                    "Leave the flag out, or choose the absolute actions with --action-keys.",
                )
            self._doubt_joints(columns or ())
            notes.append(f"action has 6D rotations for axis-angle: width {width} to {width // 7 * 10}.")
            columns = _ARM if width == 7 else tuple(f"arm{arm}_{name}" for arm in (0, 1) for name in _ARM)
            dtype, width = dtype if dtype.startswith("float") else "float64", len(columns)
        source_name = parts[0].source_name or parts[0].name if len(parts) == 1 else None
        return Field.of("action", dtype, (width,), columns=columns, source_name=source_name)

    def _doubt_joints(self, columns: Sequence[str]) -> None:
        named = [name for name in columns[3:6] if _JOINT.search(name)]
        if named or any(origin.format == "aloha" for origin in self.origins):
            sign = f"the column '{named[0]}' looks like a joint" if named else "ALOHA records joints"
            self.account.warn(
                "ambiguous",
                f"--rotation-6d takes dimensions 3 to 5 for an axis-angle rotation, but {sign}. "
                "If the actions are joint positions, leave the flag out.",
            )

    def _moved_aside(self, field: Field) -> Field:
        """Renames a field whose name the store needs for something else."""
        displaced = field.name.partition("/")[0] == "action" and self._recipe.action_keys
        if displaced and self._parts != [field]:
            name = field.source_name or f"source_{field.name}"
        elif field.name.partition("/")[0] == "rtg" and "reward" in self._source.fields:
            name = f"source_{field.name}"
        else:
            return field
        if name in self._source.fields:
            raise UsageError(f"'{field.name}' must make way, but '{name}' is taken.", f"Add --drop {name}.")
        self._inputs[name] = field.name
        self.account.notes.append(f"The source's own {field.name} is kept as {name}.")
        return field.replace(name=name, role="other", source_name=field.source_name or field.name)

    def _resized(self, field: Field) -> Field:
        if not self._recipe.resize or field.kind != "image":
            return field
        shape = resized_shape(field, self._recipe.resize)
        if shape != field.shape and field.role != "next_observation":
            self.account.notes.append(f"{field.name} is resized from {field.shape} to {shape}.")
        return field if shape == field.shape else field.replace(shape=shape, coding=field.coding and "video")

    def _swapped(self, field: Field) -> Field:
        if not (self._recipe.bgr and is_colour(field)):
            return field
        if field.role != "next_observation":
            self.account.note(f"{field.name} has its first and third channel swapped.")
        return field.replace(coding=field.coding and "video")

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        plain = [name for name in names if name != "action" or not self._parts]
        parts = [part.name for part in self._parts] if len(plain) < len(names) else []
        found = self._source.read(
            list(dict.fromkeys([*map(self._inputs.__getitem__, plain), *parts])), start, stop
        )
        result = {name: self._fitted(name, found[self._inputs[name]]) for name in plain}
        if parts:
            dtype = widest(part.dtype for part in self._parts)
            flat = [widen(found[p.name], dtype, p.name).reshape(stop - start, p.width) for p in self._parts]
            action = np.concatenate(flat, 1)
            result["action"] = to_rotation_6d(action) if self._recipe.rotation_6d else action
        return result

    def _fitted(self, name: str, values: Array) -> Array:
        field = self._source.fields[self._inputs[name]]
        if self._recipe.resize and field.kind == "image":
            values = resize_frames(values, field, self._recipe.resize)
        if self._recipe.bgr and is_colour(field):
            values = np.ascontiguousarray(np.flip(values, 1 if channels_first(field) else 3))
        return values

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return self._source.read_jpeg(self._inputs[name], start, stop)

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self._fitted(name, self._source.read_final(self._inputs[name], episodes))

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self._source.read_episode_field(name, episodes)

    def attributes(self, episode: int) -> dict[str, Any]:
        return self._source.attributes(episode)

    def close(self) -> None:
        self._source.close()


def _columns(field: Field) -> Sequence[str]:
    name = field.source_name or field.name
    return field.columns or ([f"{name}[{i}]" for i in range(field.width)] if field.width != 1 else [name])


def _place(field: Field) -> tuple[int, str]:
    order = ("observation", "action", "reward", "done", "return", "token", "other", "next_observation")
    return order.index(field.role), field.name
