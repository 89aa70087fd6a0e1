"""Subtasks that a dataset gives as timed texts, in its language columns."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array

if TYPE_CHECKING:  # every job reads the names below, and polars is slow to load
    import polars as pl

PERSISTENT, EVENTS = "language_persistent", "language_events"


def subtask_numbers(
    texts: list[dict[str, Any]], rows: "pl.DataFrame", labels: tuple[str | None, ...]
) -> Array:
    """Each step's latest subtask, or -1 before the first."""
    spoken = [
        (text["timestamp"], text["content"])
        for text in texts
        if text["style"] == "subtask" and text["content"]
    ]
    if unknown := [content for _, content in spoken if content not in labels]:
        raise DataError(
            f"meta/ has no subtask '{unknown[0][:60]}'.", "Mend or download meta/ again.", field=PERSISTENT
        )
    own = sorted((start, labels.index(content)) for start, content in spoken)
    starts = np.array([start for start, _ in own], np.float32)
    numbers = np.array([-1, *(number for _, number in own)])
    return numbers[starts.searchsorted(rows["timestamp"].to_numpy(), "right")]


def spoken_subtasks(paths: list[Path]) -> tuple[str, ...]:
    """Every subtask that the files' language column names."""
    import polars as pl

    from epistore.converters.containers.tables import columnar

    texts, cell = set[str](), pl.col(PERSISTENT).struct
    for path in paths:
        with columnar.translated_errors():
            rows = columnar.scan(path).filter(pl.col("frame_index") == 0).select(pl.col(PERSISTENT).explode())
            texts.update(
                rows.filter(cell.field("style") == "subtask")
                .select(cell.field("content"))
                .collect()
                .to_series()
                .drop_nulls()
            )
    return tuple(sorted(filter(None, texts)))
