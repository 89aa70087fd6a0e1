"""Episodes as arrays of numbers, named as `convert` names them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from epistore.converters.assembly.tables import to_table
from epistore.converters.containers.budget import Budget
from epistore.converters.containers.values import brief
from epistore.prep.episodes.labels import Labels
from epistore.schemas.contexts import LANGUAGE, STEERING
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, role_of
from epistore.schemas.recipe import Recipe
from epistore.schemas.wording import counted


def spread(episode: Any) -> dict[Any, Any]:
    """The episode, with each steering value that is given once repeated for every step."""
    if not isinstance(episode, Mapping):
        raise DataError(f"expected a dict of arrays, but found {brief(episode)}.")
    result = dict(episode.items())
    if once := [key for key in (*STEERING, *LANGUAGE.values()) if key in result and not np.ndim(result[key])]:
        length = to_table(result, Recipe(), Budget()).length
        result |= {key: np.full(length, np.asarray(result[key])) for key in once}
    return result


class Numbers:
    """Takes episodes that must have the fields of the first, and numbers their tasks and subtasks."""

    def __init__(self) -> None:
        self.fields: dict[str, Field] = {}
        self.labels = {name: Labels() for name in LANGUAGE.values()}

    def of(self, episode: Mapping[Any, Any]) -> tuple[dict[str, Array], int]:
        """The arrays that have a row for each step, and the number of steps."""
        table = to_table(episode, Recipe(), Budget())
        length = table.length
        arrays, sources = {}, {}
        for (name, source), values in table.arrays.items():
            role = role_of(name)
            if len(values) == length or (len(values) == length + 1 and role in ("observation", "other")):
                arrays[name] = values[:length]
                sources[name] = source
            elif role != "other" or name in STEERING:
                cause = f"{counted(len(values), 'row')} for {counted(length, 'step')}."
                raise DataError(cause, "Give one a step.", field=source)
        for text, name in LANGUAGE.items():
            whole = table.task if text == "task" else table.text(text)
            if text in arrays and arrays[text].dtype == object:
                arrays.setdefault(name, self.labels[name].number(arrays[text]))
            elif whole is not None:
                arrays.setdefault(name, self.labels[name].number([whole]).repeat(length))
        arrays = {name: values for name, values in arrays.items() if values.dtype != object}
        if length:
            self._check(
                Field.of(name, values.dtype.name, values.shape[1:], source_name=sources.get(name))
                for name, values in arrays.items()
            )
        return arrays, length

    def _check(self, found: Iterable[Field]) -> None:
        fields = {field.name: field for field in found}
        self.fields = self.fields or fields
        for name in sorted(fields.keys() | self.fields.keys()):
            own, first = fields.get(name), self.fields.get(name)
            if not (own and first and own.shape == first.shape and np.can_cast(own.dtype, first.dtype)):
                here, there = (f"{f.dtype} of shape {f.shape}" if f else "absent" for f in (own, first))
                cause = f"it is {here}, but {there} in the first episode."
                raise DataError(cause, "Give all episodes the same fields, shapes and dtypes.", field=name)
