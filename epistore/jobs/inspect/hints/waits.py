"""Runs of idle steps: late starts, pauses and idle ends."""

import numpy as np

from epistore.jobs.inspect.hints.norms import LEAST_EPISODES, Mark, Pace, fence
from epistore.jobs.inspect.hints.stillness import Stillness
from epistore.jobs.inspect.hints.tracks import Columns, Tracks, runs_of
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints

_LEAST_SECONDS = {"late_start": 0.7, "pause": 1.5, "idle_end": 1.0}
_LEAST_STEPS = 8
_SPREADS = 4


class Waits:
    """Keeps each episode's longest wait of each kind."""

    def __init__(self, stillness: Stillness, columns: Columns, episodes: Episodes, pace: Pace) -> None:
        self._episodes, self._pace = episodes, pace
        self._window, self._applies = stillness.window, stillness.applies
        self._field = str(columns.names[-1])  # the action, if there is one
        self._idle = np.full(len(episodes), np.nan)
        self._longest = {kind: np.zeros(len(episodes), np.int64) for kind in _LEAST_SECONDS}
        self._firsts = {kind: np.zeros(len(episodes), np.int64) for kind in _LEAST_SECONDS}
        self._open = (-1, 0, 0)  # the episode, start and stop of a run that may go on in the next batch

    def see(self, tracks: Tracks, idle: Array) -> None:
        pieces = tracks.pieces
        self._idle[pieces.episodes] = np.nan_to_num(self._idle[pieces.episodes])
        np.add.at(self._idle, pieces.episodes, tracks.sums(idle.astype(np.int32)))
        owners, starts, stops = self._runs(tracks, idle)
        lengths = self._episodes.lengths[owners]
        at_start = starts < self._window  # the robot may first have to settle
        at_end = (stops > lengths - self._window) & ~at_start
        starts, stops = np.where(at_start, 0, starts), np.where(at_end, lengths, stops)
        for kind, own in (("late_start", at_start), ("idle_end", at_end), ("pause", ~at_start & ~at_end)):
            np.maximum.at(self._longest[kind], owners[own], (stops - starts)[own])
            is_longest = own & (stops - starts == self._longest[kind][owners])
            self._firsts[kind][owners[is_longest]] = starts[is_longest]

    def _runs(self, tracks: Tracks, idle: Array) -> tuple[Ints, Ints, Ints]:
        """The episode, first step and stop of each idle run. One that a piece cuts off is left for later."""
        pieces = tracks.pieces
        rows, ends = runs_of(idle, tracks.starts[pieces.first_steps == 0])
        owners = pieces.episodes[tracks.owners[rows]]
        starts = pieces.first_steps[tracks.owners[rows]] + tracks.steps[rows]
        stops = starts + ends - rows
        if self._open[0] >= 0:
            episode, start, stop = self._open
            if len(rows) and (owners[0], starts[0]) == (episode, stop):
                starts[0] = start
            else:
                owners, starts, stops = np.r_[episode, owners], np.r_[start, starts], np.r_[stop, stops]
        self._open = (-1, 0, 0)
        if idle[-1] and not pieces.is_last[-1]:
            self._open = (int(owners[-1]), int(starts[-1]), int(stops[-1]))
            return owners[:-1], starts[:-1], stops[:-1]
        return owners, starts, stops

    def shares(self) -> Array:
        """For each episode, the share of its steps that are idle."""
        is_judged = self._applies & (self._episodes.lengths > self._window)
        return np.where(is_judged, self._idle / self._episodes.lengths.clip(1), np.nan)

    def marks(self) -> list[Mark]:
        marks = []
        is_judged = np.isfinite(self._idle)
        for kind, seconds in _LEAST_SECONDS.items():
            longest, limit = self._longest[kind], float(self._pace.steps(seconds, _LEAST_STEPS))
            if is_judged.sum() >= LEAST_EPISODES:
                usual = longest[is_judged]
                limit = max(limit + float(np.median(usual)), float(fence(usual, _SPREADS)))
            for episode in np.flatnonzero(longest >= limit).tolist():
                step = int(self._firsts[kind][episode])
                what = self._describe(kind, episode, step, int(longest[episode]))
                marks.append(Mark(kind, episode, step, self._field, what))
        return marks

    def _describe(self, kind: str, episode: int, step: int, steps: int) -> str:
        span, shown = self._pace.span(steps), self._episodes.source_step(episode, step)
        if kind == "late_start":
            return f"is idle for its first {span}."
        if kind == "idle_end":
            return f"is idle for its last {span}, from step {shown}."
        return f"pauses for {span} from step {shown}."

    def notes(self) -> list[str]:
        """Idle ends that most episodes have are no mark of any one."""
        notes: list[str] = []
        is_judged = np.isfinite(self._idle)
        if is_judged.sum() < LEAST_EPISODES:
            return notes
        for kind, end in (("late_start", "first"), ("idle_end", "last")):
            usual = np.quantile(self._longest[kind][is_judged], 0.5, method="lower")
            if usual >= self._pace.steps(_LEAST_SECONDS[kind], _LEAST_STEPS):
                span = self._pace.span(usual)
                idle = f"Half of the episodes are idle for their {end} {span} or more."
                notes.append(f"{idle} --trim-idle cuts idle ends.")
        return notes
