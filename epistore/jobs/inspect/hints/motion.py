"""The hints on motion, and the measures of each episode.

A sample of the episodes shows what is usual. One pass then compares every episode with that.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from epistore.jobs.inspect.checks.passes import Places
from epistore.jobs.inspect.checks.yardstick import Yardstick
from epistore.jobs.inspect.hints.glitches import Glitches
from epistore.jobs.inspect.hints.jitter import Jitter
from epistore.jobs.inspect.hints.lag import Lags, find_pairs
from epistore.jobs.inspect.hints.norms import LEAST_EPISODES, Mark, Pace
from epistore.jobs.inspect.hints.stillness import Stillness
from epistore.jobs.inspect.hints.stuck import Stuck
from epistore.jobs.inspect.hints.tracks import Columns, Pieces, Tracks
from epistore.jobs.inspect.hints.waits import Waits
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding, by_kind
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source

_EXPLAINED_BY = {  # a hint is not given for an episode that has one of these
    "lag": ("frozen_state",),
    "jitter": ("frozen_state",),
    "spike": ("outlier", "jitter"),
    "field_jump": ("jump", "outlier", "jitter", "stuck_joint"),
    "stuck_joint": ("frozen_state", "unused_gripper"),
    "unused_gripper": ("frozen_state",),
    "late_start": ("idle_start", "frozen_state"),
    "pause": ("frozen_state",),
    "idle_end": ("frozen_state",),
}
_DEPENDS_ON_TASK = ("stuck_joint", "unused_gripper", "pause")


class Motion(NamedTuple):
    findings: list[Finding]
    notes: list[str]
    measures: dict[str, Array]


def judge_motion(
    source: Source,
    judged: Sequence[Yardstick],
    off_scale: Sequence[int],
    warnings: Sequence[Finding],
    progress: Progress,
) -> Motion:
    """Episodes that are `off_scale` are not judged, and no hint repeats one of the `warnings`."""
    episodes, columns = source.episodes, Columns(judged)
    pieces = Pieces.of(episodes, off_scale)
    if not len(columns) or not len(pieces):
        unknown = {name: np.full(len(episodes), np.nan) for name in ("idle_share", "smoothness", "lag")}
        return Motion([], [], unknown)

    pace = Pace.of(source)
    sample = Tracks(source, columns, pieces.sample(len(columns)))
    pairs = find_pairs(sample, pace)
    stillness = Stillness(sample, pace, pairs)
    waits = Waits(stillness, columns, episodes, pace)
    lags = Lags(sample, episodes, pace, pairs)
    jitter = Jitter(sample, episodes, pairs)
    glitches = Glitches(sample, episodes, pairs)
    stuck = Stuck(sample, stillness, episodes, pace, pairs)
    del sample

    row_bytes = 8 * len(columns)
    progress.start("Comparing", int(pieces.lengths.sum()) * row_bytes, "bytes")
    for batch in pieces.batches(len(columns)):
        tracks = Tracks(source, columns, batch)
        idle = stillness.idle_steps(tracks)
        waits.see(tracks, idle)
        stuck.see(tracks, idle)
        for check in (lags, jitter, glitches):
            check.see(tracks)
        progress.advance(len(idle) * row_bytes)

    marks = [*lags.marks(), *jitter.marks, *glitches.marks, *stuck.marks, *waits.marks()]
    measures = {"idle_share": waits.shares(), "smoothness": jitter.smoothness(), "lag": lags.lags}
    return Motion(_findings(marks, warnings, episodes), lags.notes() + waits.notes(), measures)


def _findings(marks: Sequence[Mark], warnings: Sequence[Finding], episodes: Episodes) -> list[Finding]:
    """One for each kind and episode, less those that another finding or the episode's task explains."""
    firsts: dict[str, dict[int, Mark]] = {kind: {} for kind in _EXPLAINED_BY}
    for mark in marks:
        firsts[mark.kind].setdefault(mark.episode, mark)
    having = {kind: set(own) for kind, own in firsts.items()}
    for kind, own in by_kind(warnings).items():
        numbers = [found.episode for found in own if found.episode is not None]
        having[kind] = set(np.flatnonzero(np.isin(episodes.numbers, numbers)).tolist())
    findings = []
    for kind, causes in _EXPLAINED_BY.items():
        explained = {episode for cause in causes for episode in having.get(cause, ())}
        if kind in _DEPENDS_ON_TASK:
            explained |= _usual_for_task(list(firsts[kind]), episodes)
        places = Places(kind, episodes, "hint")
        for episode in sorted(firsts[kind].keys() - explained):
            mark = firsts[kind][episode]
            places.add(episode, mark.what, mark.field, mark.step)
        findings += places.findings()
    return findings


def _usual_for_task(marked: Sequence[int], episodes: Episodes) -> set[int]:
    """The marked episodes of tasks in which most are marked: pushing needs no gripper."""
    if not marked:
        return set()
    sizes, counts = Counter(episodes.tasks), Counter(episodes.tasks[episode] for episode in marked)
    usual = {task for task, count in counts.items() if count >= max(LEAST_EPISODES, 0.6 * sizes[task])}
    return {episode for episode in marked if episodes.tasks[episode] in usual}
