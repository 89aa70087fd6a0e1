"""What a summary says of cameras: the loss that was measured, and the size that the other encoding gives."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from epistore.jobs.convert.plan import Plan
from epistore.jobs.convert.reporting.estimate import Sizes, size_with
from epistore.prep.frames.images import mean_errors
from epistore.schemas.errors import DataError
from epistore.schemas.wording import byte_size, counted
from epistore.store.reader import Store

_RUNS, _RUN_FRAMES = 4, 8


def loss_notes(plan: Plan, store: Store | None) -> Iterator[str]:
    """Frames of the store against the source's. Without a store, they are encoded and decoded in memory."""
    for name in plan.data:
        codec, errors, squares = plan.codec(name), [], []
        if not codec.reports_loss:
            continue
        for start, stop in _sampled_runs(plan):
            try:
                given = plan.source.read([name], start, stop)[name]
            except DataError:  # which the conversion itself reports
                continue
            stored = codec.read_back(given) if store is None else store.read([name], start, stop)[name]
            errors += mean_errors(stored, given).tolist()
            squares += [
                np.square(a.astype(np.float32) - b).mean() for a, b in zip(stored, given, strict=True)
            ]
        if errors:
            square = float(np.mean(squares))
            ratio = f" (PSNR {10 * math.log10(255**2 / square):.1f} dB)" if square else ""
            sample = counted(len(errors), "sampled frame")
            yield f"{name} is off by {np.mean(errors):.2f} of 255 on average in {sample}{ratio}."


def other_size_notes(plan: Plan, sizes: Sizes) -> Iterator[str]:
    """For sources with video, the size as video if the store is not that, and else the size as JPEG."""
    if plan.earlier is not None or not plan.has_video_source:
        return
    if plan.recipe.images == "video":
        if (size := size_with(plan, "jpeg", sizes)) is not None:
            yield f"With --images jpeg the store would take about {byte_size(size)}."
    elif (size := size_with(plan, "video", sizes)) is not None:
        yield f"With --images video the store would take about {byte_size(size)}."


def _sampled_runs(plan: Plan) -> list[tuple[int, int]]:
    """The middle rows of equal parts of what is new."""
    first = 0 if plan.earlier is None else plan.earlier.steps
    edges = np.linspace(first, plan.source.episodes.steps, _RUNS + 1).astype(int).tolist()
    runs = []
    for low, high in itertools.pairwise(edges):
        start = max(low, (low + high - _RUN_FRAMES) // 2)
        if start < high:
            runs.append((start, min(high, start + _RUN_FRAMES)))
    return runs
