"""The parquet files: numbers are checked and spooled once, and images are left where they are."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from epistore.converters.assembly.field_inference import Member
from epistore.converters.assembly.keys.naming import language
from epistore.converters.assembly.spool import Entry as Spooled
from epistore.converters.assembly.spool import Spool
from epistore.converters.containers.media import pictures
from epistore.converters.containers.tables import columnar
from epistore.converters.containers.values import dtype_name, to_json
from epistore.converters.formats.lerobot.language import EVENTS, PERSISTENT, subtask_numbers
from epistore.converters.formats.lerobot.meta import Entry, Feature, field_name, inside
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.source import Account, ScanContext


class TableTask(NamedTuple):
    """Some files, each with the episodes that it should hold."""

    root: Path
    features: dict[str, Feature]
    labels: Mapping[str, tuple[str | None, ...]]
    files: list[tuple[str, list[Entry]]]


class Rows(NamedTuple):
    """One episode. `first` is its row in the file. Members that are not spooled are images."""

    entry: Entry
    first: int
    members: list[Member]
    spool: Spool
    spooled: dict[str, Spooled]
    task: str | None


def parse(context: ScanContext, job: TableTask) -> tuple[list[Rows], Account]:
    result, account, spool = list[Rows](), Account(), Spool(context.scratch)
    for name, entries in job.files:
        try:
            frame, images = _read(job.root / name, job, context, account)
        except DataError as error:
            for entry in entries:
                failure = DataError(error.cause, error.remedy, file=job.root / name, episode=entry.name)
                account.skip_or_raise(failure, context.recipe)
            continue
        spans = _spans(frame, entries)
        if unlisted := sorted(spans.keys() - {entry.number for entry in entries}):
            account.warn(
                "left_out",
                f"{job.root / name} has episode {unlisted[0]}, which meta/ does not place there: left out.",
            )
        for entry in entries:
            try:
                result.append(
                    _episode(frame, images, spans.get(entry.number, []), entry, job, spool, context)
                )
            except DataError as error:
                account.skip_or_raise(error.at(file=job.root / name, episode=entry.name), context.recipe)
    return result, account


def read_images(root: Path, table: str, key: str, start: int, stop: int) -> Array:
    """Encoded images, which a row holds itself or names a file for."""
    with columnar.translated_errors():
        column = (
            columnar.scan(root / table).select(pl.col(key)).slice(start, stop - start).collect().to_series()
        )
    found = np.empty(len(column), object)
    for row, cell in enumerate(column.to_list()):
        data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
        if data is None and path and (file := root / inside(path)).is_file():
            data = file.read_bytes()
        if not isinstance(data, bytes):
            raise DataError(
                "the row has no image.",
                "Download it again, or leave the camera out with --drop.",
                field=key,
                row=start + row,
            )
        found[row] = data
    return found


def _read(
    path: Path, job: TableTask, context: ScanContext, account: Account
) -> tuple[pl.DataFrame, list[str]]:
    """The table without its images, and their columns."""
    with columnar.translated_errors():
        schema, wanted, images = columnar.scan(path).collect_schema(), [], []
        for key, dtype in schema.items():
            name, declared = field_name(key, job.features, context.recipe), job.features.get(key)
            if declared and declared.dtype == "video":
                continue  # older files repeat the video's path and time here
            if not context.recipe.needs(name, key):
                account.left_out[name] = key
                if key in ("episode_index", "frame_index", "task_index", "timestamp"):
                    wanted.append(key)  # to find and check the episodes by
            elif dtype == pl.Binary or (isinstance(dtype, pl.Struct) and "bytes" in dict(dtype)):
                images.append(key)
            else:
                wanted.append(key)
        return columnar.scan(path).select(map(pl.col, wanted)).collect(), images


def _spans(frame: pl.DataFrame, entries: list[Entry]) -> dict[int, list[tuple[int, int]]]:
    """Each episode's stretches of rows, as (first, length)."""
    if "episode_index" not in frame.columns or (len(entries) == 1 and frame["episode_index"].n_unique() == 1):
        return {entries[0].number: [(0, len(frame))]}  # a file of its own, even if it was renumbered
    numbers, spans, first = frame["episode_index"], dict[int, list[tuple[int, int]]](), 0
    for run in (numbers.explode() if numbers.dtype.is_nested() else numbers).fill_null(-1).rle().to_list():
        spans.setdefault(run["value"], []).append((first, run["len"]))
        first += run["len"]
    return spans


def _episode(
    frame: pl.DataFrame,
    images: list[str],
    spans: list[tuple[int, int]],
    entry: Entry,
    job: TableTask,
    spool: Spool,
    context: ScanContext,
) -> Rows:
    recipe = context.recipe
    first, length = spans[0] if spans else (0, 0)
    if len(spans) > 1 or length != entry.length:
        found = f"{sum(n for _, n in spans):,} rows"
        if len(spans) > 1:
            found += f" in {len(spans)} places"
        raise DataError(
            f"it has {found}, but meta/ gives it {entry.length:,}.", "Download it again, or add --skip-bad."
        )
    rows, arrays = frame.slice(first, length), dict[str, Array]()
    for column in rows:
        if column.name == PERSISTENT:
            texts = to_json(column.head(1).to_list()[0] if length else None) or []
            entry.attributes[PERSISTENT] = texts
            if "subtask_index" not in rows.columns and job.labels.get("subtask_index"):
                arrays["subtask_index"] = subtask_numbers(texts, rows, job.labels["subtask_index"])
        elif column.name == EVENTS:
            by_step = [json.dumps(to_json(events or [])) for events in column.to_list()]
            arrays[EVENTS] = np.array(by_step, object)
        else:
            arrays |= {leaf.name: columnar.to_numpy(leaf) for leaf in columnar.leaves(column)}
    if "frame_index" in arrays and (back := np.diff(arrays["frame_index"].ravel()) <= 0).any():
        raise DataError(
            "its rows are out of order.",
            "Sort them by frame_index.",
            field="frame_index",
            row=int(back.argmax()) + 1,
        )
    task = _task(arrays, entry, job.labels.get("task_index", ())) or language(entry.attributes)
    names = {key: field_name(key, job.features, recipe) for key in (*arrays, *images)}
    arrays = {key: values for key, values in arrays.items() if recipe.needs(names[key], key)}
    members = [Member(names[key], key, dtype_name(values), values.shape) for key, values in arrays.items()]
    for key in images if length else ():
        dtype, shape, coding = pictures.describe(read_images(job.root, entry.table, key, first, first + 1)[0])
        members.append(Member(names[key], key, dtype, (length, *shape), coding))
    return Rows(
        entry, first, members, spool, {key: spool.put(values) for key, values in arrays.items()}, task
    )


def _task(arrays: Mapping[str, Array], entry: Entry, tasks: tuple[str | None, ...]) -> str | None:
    """That of the first step. GR00T lists its annotations among an episode's tasks too."""
    numbers = arrays.get("task_index", np.empty(0)).ravel()
    if not tasks or not len(numbers) or numbers.dtype.kind not in "iu":
        listed = entry.attributes.get("tasks")
        return listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], str) else None
    unknown = [n for n in np.unique(numbers).tolist() if not 0 <= n < len(tasks) or tasks[n] is None]
    if unknown:
        cause, row = f"meta/ has no task {unknown[0]}.", int((numbers == unknown[0]).argmax())
        raise DataError(cause, "Mend or download meta/ again.", field="task_index", row=row)
    return tasks[int(numbers[0])] or None
