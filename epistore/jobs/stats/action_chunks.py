"""Statistics of chunks of actions, as trainers that predict chunks see them."""

from collections.abc import Iterator

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.jobs.stats.fitting import fit_blocks
from epistore.prep.actions.deltas import to_deltas
from epistore.prep.observations import find_field
from epistore.prep.windows import WindowIndex, slot_rows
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
    index, slots = WindowIndex(source.episodes.ends, chunking.window, episodes), chunking.window.length
    if not len(index):
        raise DataError(
            f"no episode has the {chunking.window.min_steps} steps of a chunk.", "Shorten the horizon."
        )
    width = source.fields["action"].width
    states = [find_field(source.fields, key).name for key in chunking.state_keys]
    progress.start("Chunks", len(index) * slots * width * 8, "bytes")

    def chunks() -> Iterator[tuple[str, Array]]:
        for start, stop in blocks(0, len(index), slots * width * 8, 64):
            origin, first, last, _ = index.locate(np.arange(start, stop))
            rows = slot_rows(origin, first, last, np.arange(slots))[0]
            for part in np.split(
                rows, np.flatnonzero(np.diff(origin) > 4 * slots) + 1
            ):  # not across other splits
                low = int(part[0, 0])
                found = source.read(["action", *states], low, int(part[-1, -1]) + 1)
                values = found["action"][part - low]
                if chunking.delta:
                    values = to_deltas(
                        values, [found[n][part[:, chunking.anchor] - low] for n in states], chunking.delta
                    )
                yield "action", values.reshape(-1, width * (slots if per_offset else 1))
            progress.advance((stop - start) * slots * width * 8)

    count = len(index) * (1 if per_offset else slots)
    return fit_blocks(chunks(), {"action": width * (slots if per_offset else 1)}, count, threads)["action"]
