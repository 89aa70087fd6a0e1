"""pandas and polars frames that are given from Python, each as one episode."""

from typing import Any

import numpy as np
import polars as pl

from epistore.converters.assembly.tables import is_task
from epistore.converters.containers.values import check_distinct, text_of
from epistore.converters.formats.table import vectors
from epistore.converters.formats.table.values import Kind
from epistore.prep.casting import widen, widest
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe


def as_episode(frame: Any, recipe: Recipe, gathered: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """A frame's columns, named as those of a table file. `gathered` collects the columns of each vector."""
    names = [text_of(name) for name in frame.columns]
    check_distinct(names)
    columns = {name: _values(frame[own]) for name, own in zip(names, frame.columns, strict=True)}
    kinds = {name: _kind(values) for name, values in columns.items()}
    episode = {}
    for vector in vectors.gather(kinds, recipe):
        path = vectors.usual_path(vector, kinds, recipe)
        values = columns[vector.columns[0]]
        if vector.is_gathered:
            values = _stacked(path, vector.columns, gathered.setdefault(path, vector.columns), columns)
        elif is_task(path) and kinds[vector.path] == "text" and len(set(map(text_of, values))) == 1:
            values = values[0]
        episode[path] = values
    return episode


def _stacked(path: str, names: tuple[str, ...], known: tuple[str, ...], columns: dict[str, Any]) -> Any:
    """Every frame's columns are put in the order that is `known` from the first frame."""
    if set(known) != set(names):
        cause = f"it has the columns {', '.join(names)}, but an earlier frame has {', '.join(known)}."
        raise DataError(cause, "Give every frame the same columns.", field=path)
    parts = [columns[name] for name in known]
    if not all(isinstance(part, np.ndarray) for part in parts):
        return list(zip(*parts, strict=True))
    dtype = widest(part.dtype.name for part in parts)
    return np.stack([widen(part, dtype, path) for part in parts], axis=1)


def _values(column: Any) -> Any:
    """An array, or a list where NumPy would turn a missing value into NaN or lose a struct's names."""
    if isinstance(column, pl.Series):
        is_plain = not column.null_count() and column.dtype != pl.Struct
    else:
        is_plain = isinstance(column.dtype, np.dtype) or not column.isna().any()
    if not is_plain:
        return column.to_list()
    values = column.to_numpy()
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind == "M":
        return np.datetime_as_string(values).tolist()
    return values.tolist() if values.dtype == object else values


def _kind(values: Any) -> Kind:
    if isinstance(values, np.ndarray):
        return "number" if values.ndim == 1 else "list"
    if any(isinstance(value, int | float) for value in values):
        return "number"
    return "text" if any(isinstance(value, str | bytes) for value in values) else "list"
