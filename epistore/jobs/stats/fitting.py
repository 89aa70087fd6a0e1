"""Fitting statistics in one pass over any source, in bounded memory."""

import contextlib
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

import numpy as np

from epistore.prep.blocks import blocks
from epistore.prep.frames.images import channels_first
from epistore.prep.statistics.accumulator import BlockSummary, Fetch, StatsAccumulator, summarize
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.limits import MAX_STAT_DIMS
from epistore.schemas.progress import Progress
from epistore.schemas.stats import FieldStats, Stats

Read = Callable[[Sequence[str], int, int], Mapping[str, Array]]
SHELF_MEMORY = 32 << 20
_MOST_THREADS = 8


def has_stats(field: Field) -> bool:
    """Whether a field is fitted unasked."""
    return (
        field.kind == "array"
        and field.role not in ("next_observation", "token")
        and field.width <= MAX_STAT_DIMS
    )


def fit_stats(
    read: Read,
    groups: Sequence[Sequence[Field]],
    episodes: Episodes,
    split: str | None,
    threads: int,
    progress: Progress,
    scratch: Path | None = None,
) -> Stats:
    """Statistics over the episodes of `split`. Each group of fields is read together; images per channel."""
    chosen = np.arange(len(episodes)) if split is None else episodes.splits[split]
    steps = int(episodes.lengths[chosen].sum())
    progress.start("Statistics", steps * sum(field.row_bytes for group in groups for field in group), "bytes")
    fitted: dict[str, FieldStats] = {}

    def rows_of(group: Sequence[Field]) -> Iterator[tuple[str, Array]]:
        for field, rows in _chosen_rows(read, group, episodes, chosen):
            yield field.name, _by_dimension(field, rows)
            progress.advance(len(rows) * field.row_bytes)

    for group in groups:
        fitted |= fit_blocks(rows_of(group), {f.name: _dimensions(f) for f in group}, steps, threads, scratch)
    return Stats(split, chosen, fitted)


def fit_blocks(
    rows: Iterator[tuple[str, Array]],
    widths: Mapping[str, int],
    count: int,
    threads: int,
    scratch: Path | None = None,
) -> dict[str, FieldStats]:
    """Statistics of named blocks [N, width]. NumPy sorts without the GIL, so threads do the work."""
    threads = min(threads, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool, contextlib.closing(_Shelf(scratch)) as shelf:
        totals = {name: StatsAccumulator(width, shelf.keep) for name, width in widths.items()}
        pending: deque[tuple[str, Future[BlockSummary]]] = deque()
        for name, block in rows:
            pending.append((name, pool.submit(summarize, block)))
            if len(pending) > threads:
                name, summary = pending.popleft()
                totals[name].add(summary.result())
        for name, summary in pending:
            totals[name].add(summary.result())
        return {name: total.result(count) for name, total in totals.items()}


def _chosen_rows(
    read: Read, group: Sequence[Field], episodes: Episodes, chosen: Ints
) -> Iterator[tuple[Field, Array]]:
    wanted = np.zeros(len(episodes), bool)
    wanted[chosen] = True
    least = 1 if group[0].kind == "image" else 256
    for start, stop in blocks(0, episodes.steps, sum(field.row_bytes for field in group), least):
        first, last = episodes.ends.searchsorted([start, stop - 1], "right")
        rows_by_episode = np.diff(np.minimum(episodes.ends[first : last + 1], stop), prepend=start)
        keep = np.repeat(wanted[first : last + 1], rows_by_episode)
        if keep.any():
            found = read([field.name for field in group], start, stop)
            for field in group:
                yield field, found[field.name] if keep.all() else found[field.name][keep]


def _dimensions(field: Field) -> int:
    if field.kind != "image":
        return field.width
    if len(field.shape) == 2:
        return 1
    return field.shape[0 if channels_first(field) else 2]


def _by_dimension(field: Field, rows: Array) -> Array:
    if field.kind != "image":
        return rows.reshape(len(rows), field.width)
    return (np.moveaxis(rows, 1, -1) if channels_first(field) else rows).reshape(-1, _dimensions(field))


class _Shelf:
    """Keeps sorted runs in memory up to a budget, and the rest in a temporary file."""

    def __init__(self, scratch: Path | None) -> None:
        self._scratch, self._room = scratch, SHELF_MEMORY
        self._file: IO[bytes] | None = None

    def keep(self, values: Array) -> Fetch:
        if values.nbytes <= self._room:
            self._room -= values.nbytes
            return lambda start, stop: values[start:stop]
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115 (closed by `close`)
        file, dtype, offset = self._file, values.dtype, self._file.tell()
        file.write(values.data)
        file.flush()

        def fetch(start: int, stop: int) -> Array:
            size, place = (stop - start) * dtype.itemsize, offset + start * dtype.itemsize
            return np.frombuffer(os.pread(file.fileno(), size, place), dtype)

        return fetch

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
