"""Statistics of chunks of actions, as trainers that predict chunks see them."""

from collections.abc import Iterator

import numpy as np

from epistore.jobs.stats.fitting import fit_blocks
from epistore.prep.actions.deltas import to_deltas
from epistore.prep.blocks import blocks
from epistore.prep.observations import find_field
from epistore.prep.sampling.windows import WindowIndex, slot_rows
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.stats import FieldStats


def fit_chunks(
    source: Source, episodes: Ints, chunking: ActionChunks, per_offset: bool, threads: int, progress: Progress
) -> FieldStats:
    """Over all slots together, or `per_offset` with the slots side by side as dimensions."""
    window = chunking.window
    index = WindowIndex(source.episodes.ends, window, episodes)
    if not len(index):
        raise DataError(f"no episode has the {window.min_steps} steps of a chunk.", "Shorten the horizon.")
    slots, width = window.length, source.fields["action"].width
    chunk_bytes = slots * width * 8
    count, dimensions = (len(index), slots * width) if per_offset else (len(index) * slots, width)
    progress.start("Chunks", len(index) * chunk_bytes, "bytes")

    def chunks() -> Iterator[tuple[str, Array]]:
        for start, stop in blocks(0, len(index), chunk_bytes, 64):
            origins, firsts, lasts, _ = index.locate(np.arange(start, stop))
            rows = slot_rows(origins, firsts, lasts, np.arange(slots))[0]
            gaps = np.flatnonzero(np.diff(origins) > 4 * slots) + 1  # other splits, which need not be read
            for near_rows in np.split(rows, gaps):
                yield "action", _read_chunks(source, near_rows, chunking).reshape(-1, dimensions)
            progress.advance((stop - start) * chunk_bytes)

    return fit_blocks(chunks(), {"action": dimensions}, count, threads)["action"]


def _read_chunks(source: Source, rows: Ints, chunking: ActionChunks) -> Array:
    """The actions at `rows` [chunks, slots], as deltas where `chunking` says so."""
    states = [find_field(source.fields, key).name for key in chunking.state_keys]
    first = int(rows[0, 0])
    found = source.read(["action", *states], first, int(rows[-1, -1]) + 1)
    actions: Array = found["action"][rows - first]
    if not chunking.delta:
        return actions
    anchors = rows[:, chunking.anchor] - first
    return to_deltas(actions, [found[name][anchors] for name in states], chunking.delta)
