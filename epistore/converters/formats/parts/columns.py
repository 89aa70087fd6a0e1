"""Each part of a recording as named columns, on its own rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from epistore.converters.assembly.keys.naming import head_of, usual_name
from epistore.converters.assembly.logs import keys
from epistore.converters.containers.values import (
    flatten,
    is_list_of_dicts,
    outline,
    text_of,
    transpose,
)
from epistore.converters.formats.parts import names, reading, steps
from epistore.converters.formats.parts.bundles import Part
from epistore.converters.formats.parts.timed.clocks import names_time
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe


@dataclass
class PartColumns:
    """`is_bare` is for a part that is one column, named by its file."""

    part: Part
    contents: reading.Contents
    columns: dict[str, Any]
    roles: dict[str, Any]
    is_bare: bool

    @cached_property
    def lengths(self) -> set[int]:
        """The first axes of its arrays."""
        shapes = [outline(value).shape for _, value in flatten(self.columns)]
        return {shape[0] for shape in shapes if shape}

    @property
    def is_dataset(self) -> bool:
        """Whether its actions lie further down, in groups or dicts that may each be an episode."""
        inner = {level for path, _ in flatten(self.columns) for level in path.split("/")[1:]}
        return "action" not in self.roles and any(usual_name(level) == "action" for level in inner)

    @property
    def is_recording(self) -> bool:
        """Whether it needs no other part."""
        return keys.holds_steps(self.roles)


def read_part(part: Part, recipe: Recipe, shapes_only: bool = False) -> PartColumns:
    if part.steps:
        contents = steps.read_steps(part.steps, recipe, part.ranges)
    else:
        contents = reading.read(part.path, recipe, shapes_only)
    try:
        columns, is_bare = _columns(contents.value, part, recipe)
        return PartColumns(part, contents, columns, keys.roles(_nested(columns), recipe), is_bare)
    except DataError as error:
        raise error.at(file=part.path) from None


def _columns(value: Any, part: Part, recipe: Recipe) -> tuple[dict[str, Any], bool]:
    key = part.key or part.path.absolute().stem
    if is_list_of_dicts(value):
        value = transpose(value)
    if not isinstance(value, Mapping):
        return {key: value}, True
    columns = {text_of(name): item for name, item in value.items()}
    role = names.role_in(key)
    if role is None or keys.roles(_nested(columns), recipe):
        return columns, False
    if len(columns) == 1 and role != "obs":  # whatever the one array of rewards.npz is called
        return {key: next(iter(columns.values()))}, True
    return {name if names_time(name) else f"{key}/{name}": item for name, item in columns.items()}, False


def _nested(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Columns by the first level of their names, with the first column standing for each group."""
    heads: dict[str, Any] = {}
    for name, value in columns.items():
        heads.setdefault(head_of(name), value)
    return heads | dict(columns)
