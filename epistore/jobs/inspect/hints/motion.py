"""The hints on motion, and the measures of each episode."""

from collections.abc import Sequence

import numpy as np

from epistore.jobs.inspect.checks.passes import each_block
from epistore.jobs.inspect.checks.yardstick import Yardstick
from epistore.schemas.fields import Array
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source


def measure_motion(source: Source, judged: Sequence[Yardstick], progress: Progress) -> dict[str, Array]:
    """`idle_share`, `smoothness` and `lag` for each episode."""
    count = len(source.episodes)
    idle, travel, turning = np.zeros((3, count))
    for block in each_block(source, [usual.field.name for usual in judged], progress):
        parts = [block.changes(usual.field.name) / np.where(usual.bulk, usual.bulk, 1) for usual in judged]
        changes, owners = np.hstack(parts), block.owners[1:]
        idle += np.bincount(owners, np.abs(changes[1:]).max(1) < 1e-3, count)
        travel += np.bincount(owners, np.abs(changes[1:]).sum(1), count)
        turning += np.bincount(owners, np.abs(np.diff(changes, axis=0)).sum(1), count)
    with np.errstate(invalid="ignore", divide="ignore"):
        smoothness = 1 - turning / (2 * travel)
        idle_share = np.where(bool(judged), idle / source.episodes.lengths, np.nan)
    return {"idle_share": idle_share, "smoothness": smoothness, "lag": np.full(count, np.nan)}
