"""Parquet and Arrow tables with a row for each episode, whose cells are lists of steps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from epistore.converters.containers.tables import columnar
from epistore.converters.formats import iterable
from epistore.converters.formats.table.reading import TableReader
from epistore.schemas.errors import DataError
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Origin, ScanContext, Source

_MOST_AGENTS = 16  # lists that are all this short or shorter are more likely one step of several agents


def holds_episodes(reader: TableReader, recipe: Recipe) -> bool:
    """Whether each row has as many rewards or flags as actions, or else actions whose number varies."""
    frame = reader.first.frame
    columns = {name: frame[vector.columns[0]] for name, vector in reader.fields.items()}
    lists = {name: column for name, column in columns.items() if isinstance(column.dtype, pl.List)}
    if "action" not in lists or recipe.items is not None or frame.is_empty():
        return "action" in lists and recipe.items == "episodes"
    lengths = lists["action"].list.len()
    vary = lengths.n_unique() > 1
    if scalars := [lists[name].list.len() for name in ("reward", "done") if name in lists]:
        agree = all((own == lengths).all() for own in scalars)
        return agree and (vary or bool((lengths > _MOST_AGENTS).all()))
    return vary and "reward" not in columns and lists["action"].explode().dtype.is_nested()


def scan(path: Path, reader: TableReader, context: ScanContext) -> Source:
    source = iterable.spool_episodes(_episodes(reader), context, Origin(str(path), "table"))
    source.account.note(
        "Read as a table with a row for each episode. If a row is one step, add --items steps."
    )
    return source


def _episodes(reader: TableReader) -> Iterator[dict[str, Any]]:
    for batch in reader.batches():
        for row in range(len(batch.frame)):
            yield {column.name: _cell(column, row) for column in batch.frame}


def _cell(column: pl.Series, row: int) -> Any:
    value = column[row]
    if not isinstance(value, pl.Series):
        return value
    try:
        array = columnar.to_numpy(value)
    except DataError:  # dicts, or a bad step, which the reader of episodes then names
        return value.to_list()
    return array.tolist() if array.dtype == object else array
