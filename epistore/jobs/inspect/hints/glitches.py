"""Abrupt changes in a smooth dimension: a spike comes back, and a jump does not."""

import numpy as np

from epistore.jobs.inspect.hints.lag import Pair
from epistore.jobs.inspect.hints.norms import LEAST_STEPS, Mark
from epistore.jobs.inspect.hints.tracks import Tracks, places_of
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints

_AROUND = 5  # steps on each side that show how the dimension was moving
_WIDEST_SPIKE = 3  # steps
_LEAST_HEIGHT = 0.06  # of the bulk
_SPIKE_BENDS, _JUMP_BENDS = 1.5, 2  # times the sharpest bend that episodes usually have
_UNDRIVEN = 2  # times the height of a jump; a person's hand and an object that is hit are abrupt
_SETTLING = 8  # steps in which a simulator settles, or a robot catches up with its operator
_ALONE = 4  # times the unrest of the steps around


class Glitches:
    """Marks the tallest spike and the tallest jump of each episode."""

    def __init__(self, sample: Tracks, episodes: Episodes, pairs: list[Pair]) -> None:
        self._episodes = episodes
        self.marks: list[Mark] = []
        columns, bends = sample.columns, sample.bends
        rank = min(max(7, len(sample.pieces)), bends.shape[1])  # a spike makes three bends
        sharpest = np.partition(bends, -rank, 1)[:, -rank]
        self._spike = np.maximum(_LEAST_HEIGHT, _SPIKE_BENDS * sharpest)
        self._spike[columns.is_switch] = np.maximum(self._spike[columns.is_switch], 1.5)
        self._jump = _UNDRIVEN * np.maximum(_LEAST_HEIGHT, _JUMP_BENDS * sharpest)
        self._jump[[pair.state for pair in pairs]] /= _UNDRIVEN
        is_speed = columns.is_action.copy()  # such a command may change at once
        is_speed[[pair.action for pair in pairs if pair.is_target]] = False
        self._jump[is_speed | columns.is_switch] = np.inf

    def see(self, tracks: Tracks) -> None:
        columns, rows = places_of(tracks.bends > self._spike[:, None].astype(np.float32) / 2)
        is_judged = tracks.pieces.lengths[tracks.owners[rows]] >= LEAST_STEPS
        columns, rows = columns[is_judged], rows[is_judged]

        surprises = _surprises(tracks, columns, rows)
        change, following = surprises[:, _AROUND], surprises[:, _AROUND + 1 :][:, :_WIDEST_SPIKE]
        height = np.abs(change)
        others = np.sort(np.abs(np.delete(surprises, _AROUND, 1)), 1)
        returns = np.abs(following + change[:, None]).min(1) < 0.4 * height
        is_spike = returns & (height > self._spike[columns]) & (height > _ALONE * others[:, -2])
        is_jump = (height > self._jump[columns]) & (height > _ALONE * others[:, -1])
        is_jump &= tracks.steps[rows] > _SETTLING
        for kind, found in (("spike", is_spike), ("field_jump", is_jump)):
            tallest_first = np.flatnonzero(found)[np.argsort(-height[found], kind="stable")]
            firsts = np.unique(tracks.owners[rows[tallest_first]], return_index=True)[1]
            for n in tallest_first[firsts].tolist():
                self._mark(kind, tracks, int(columns[n]), int(rows[n]))

    def _mark(self, kind: str, tracks: Tracks, column: int, row: int) -> None:
        episode, step = tracks.place(row)
        place = f"at step {self._episodes.source_step(episode, step)} of {tracks.columns.title(column)}"
        values = f"from {tracks.value(column, row - 1):.4g} to {tracks.value(column, row):.4g}"
        what = f"has a spike {place}: {values} and back." if kind == "spike" else f"jumps {place}: {values}."
        self.marks.append(Mark(kind, episode, step, str(tracks.columns.names[column]), what))


def _surprises(tracks: Tracks, columns: Ints, rows: Ints) -> Array:
    """The changes around each place, less their median. They are 0 outside the piece."""
    offsets = np.arange(-_AROUND, _AROUND + 1)
    around = tracks.changes[columns[:, None], (rows[:, None] + offsets).clip(0, len(tracks.owners) - 1)]
    is_inside = (offsets > -tracks.steps[rows, None]) & (offsets <= tracks.remaining[rows, None])
    around = np.where(is_inside, around, np.nan)
    middle = np.take_along_axis(np.sort(around, 1), is_inside.sum(1, keepdims=True) // 2, 1)
    departures: Array = around - middle
    return np.nan_to_num(departures)
