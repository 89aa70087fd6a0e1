"""A dict of columns as named arrays, with whatever else it holds as attributes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from epistore.converters.assembly.cameras.encoded import encoded_frames
from epistore.converters.assembly.keys.naming import LANGUAGE_KEYS, store_names
from epistore.converters.containers.budget import Budget, PastLimit
from epistore.converters.containers.values import (
    SEQUENCES,
    Faults,
    Unfit,
    flatten,
    outline,
    to_array,
    to_json,
)
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints, role_of
from epistore.schemas.recipe import Recipe, matches

# Of several such keys, a step log has always taken these first.
_BY_PRECEDENCE = ("task", "language", "language_instruction", *LANGUAGE_KEYS)


def is_task(name: str) -> bool:
    return name.lower() in LANGUAGE_KEYS


@dataclass
class Table:
    """`arrays` are keyed by field name and source name. `faults` are the rows that were zeroed."""

    length: int
    arrays: dict[tuple[str, str], Array] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, str | None] = field(default_factory=dict)
    faults: Faults = field(default_factory=dict)

    def has_one_a_step(self, values: Array) -> bool:
        """Whether an array has a single value for each step, as a flag or an id has."""
        return values.shape[:1] == (self.length,) and values.size == self.length

    def text(self, *keys: str) -> str | None:
        return next((value for key in keys if isinstance(value := self.attributes.get(key), str)), None)

    @property
    def task(self) -> str | None:
        return self.text(*_BY_PRECEDENCE)

    def tasks_of_steps(self, ends: Ints) -> list[str | None]:
        """For each episode, the task that all its steps give. Empty if no column of text gives tasks."""
        columns = {name.lower(): values for (name, _), values in self.arrays.items()}
        for texts in (columns[key] for key in _BY_PRECEDENCE if key in columns):
            if self.length and texts.shape == (self.length,) and isinstance(texts[0], str):
                parts = np.split(texts, ends[:-1])
                return [part[0] if part[0] and (part == part[0]).all() else None for part in parts]
        return []


def to_table(
    columns: Mapping[Any, Any], recipe: Recipe, budget: Budget, mend: bool = False, pictures: bool = False
) -> Table:
    """With `mend`, a bad row goes into `faults` instead of raising. `pictures` finds JPEGs and PNGs."""
    leaves = flatten(columns)
    names = store_names((path for path, _ in leaves), recipe.mapping)
    if len(names) < len(leaves):
        paths = [path for path, _ in leaves]
        raise DataError("two keys spell this name.", "Rename one.", field=max(paths, key=paths.count))
    shapes = {path: outline(value).shape for path, value in leaves}
    table = Table(_length(names, shapes, recipe))
    for path, value in leaves:
        name, faults = names[path], Faults()
        along_time = role_of(name) != "other" or shapes[path][:1] in ((table.length,), (table.length + 1,))
        try:
            if isinstance(value, Unfit):
                raise DataError(value.cause)
            if shapes[path]:
                noted = faults if mend and along_time else None
                values = encoded_frames(value, budget, noted) if pictures and along_time else None
                if values is None:
                    values = to_array(value, budget, noted)
                if along_time or values.dtype != object:
                    table.arrays[name, path] = values
                    if recipe.needs(name, path):
                        table.faults |= {row: fault.at(field=path) for row, fault in faults.items()}
                    continue
        except DataError as error:
            if isinstance(error, PastLimit) or (along_time and recipe.needs(name, path)):
                raise error.at(field=path) from None
        if shapes[path] and not recipe.needs(name, path):
            table.left_out[name] = path
        else:
            table.attributes[path] = to_json(value.item() if hasattr(value, "detach") else value, budget)
    return table


def as_json_texts(values: Any, budget: Budget) -> Any:
    """One JSON text for each of a list of values."""
    if not isinstance(values, SEQUENCES):
        return values
    texts = (json.dumps(None if isinstance(v, Unfit) else to_json(v, budget)) for v in values)
    return np.fromiter(texts, object, len(values))


def _length(names: Mapping[str, str], shapes: Mapping[str, tuple[int, ...]], recipe: Recipe) -> int:
    """That of the actions; without actions, of the rewards or else the first array."""
    lengths = {path: shape[0] for path, shape in shapes.items() if shape}
    if not lengths:
        raise DataError("there are no arrays.", "Give each episode as {field: array with a row per step}.")
    for wanted in ("action", *recipe.action_keys, "reward"):
        for path, length in lengths.items():
            if matches(wanted, names[path], path):
                return length
    return next(iter(lengths.values()))
