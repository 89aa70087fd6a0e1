"""Dimensions that stand still where they move in the other episodes: joints and grippers."""

import re
from typing import NamedTuple

import numpy as np

from epistore.jobs.inspect.hints.lag import Pair, command
from epistore.jobs.inspect.hints.norms import LEAST_EPISODES, LEAST_STEPS, Mark, Pace, fence
from epistore.jobs.inspect.hints.stillness import Stillness
from epistore.jobs.inspect.hints.tracks import Columns, Tracks, runs_of
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints

_GRIPPER = re.compile("grip|finger|claw|jaw", re.IGNORECASE)
_GRIPPER_RANGE, _JOINT_RANGE, _SMALL_RANGE = 0.3, 0.02, 0.3  # of the range that most episodes exceed
_MOST, _FEW = 0.75, 0.02  # of the episodes
_LEAST_RANGE = 0.1  # of the bulk
_LEAST_SHARE = 0.2  # of an episode's motion
_SPREADS = 8


class Holds(NamedTuple):
    """Long runs in which a column stays. `shares` are the parts of their episodes' motion that they miss."""

    rules: Ints
    starts: Ints
    stops: Ints
    shares: Array


class Stuck:
    """A dimension is stuck if it hardly moves in a whole episode, or if one of two rules finds a long hold.

    It repeats one exact value while the rest moves on, or it stays within its noise while it is told to move.
    """

    def __init__(
        self, sample: Tracks, stillness: Stillness, episodes: Episodes, pace: Pace, pairs: list[Pair]
    ) -> None:
        self._episodes, self._pace, self._stillness = episodes, pace, stillness
        self.marks: list[Mark] = []
        columns = sample.columns
        self._is_gripper = _grippers(columns)
        is_joint = ~columns.is_action & ~columns.is_switch & ~self._is_gripper
        self._pairs = [pair for pair in pairs if is_joint[pair.state]]
        is_joint[[pair.action for pair in self._pairs if pair.is_target]] = True
        self._joints = np.flatnonzero(is_joint)
        self._driven = np.array([pair.state for pair in self._pairs], np.int64)
        self._rule_columns = np.concatenate([self._joints, self._driven])
        # An episode that asks little of a joint must not make a short hold look large.
        asked = [sample.sums(np.abs(command(sample, pair.action, pair.is_target))) for pair in self._pairs]
        self._least_efforts = np.array([LEAST_STEPS, *(np.median(own) + 1e-6 for own in asked)])

        self._usual_range, self._least_range = np.zeros((2, len(columns)))
        self._largest_shares = np.full(len(self._rule_columns), np.inf)
        is_long = sample.pieces.lengths >= LEAST_STEPS
        if is_long.sum() >= LEAST_EPISODES:
            ranges = _ranges(sample)[:, is_long]
            self._usual_range = np.quantile(ranges, 1 - _MOST, 1, method="higher")
            self._least_range = self._least_ranges(ranges)
            holds = self._holds(sample, stillness.idle_steps(sample))
            shares = np.zeros((len(self._rule_columns), len(sample.pieces)))
            np.maximum.at(shares, (holds.rules, sample.owners[holds.starts]), holds.shares)
            self._largest_shares = _LEAST_SHARE + fence(shares[:, is_long], _SPREADS)

    def _least_ranges(self, ranges: Array) -> Array:
        """For each column, the range in an episode under which it counts as unused."""
        usual, parts = self._usual_range, np.zeros(len(ranges))
        parts[self._joints] = _JOINT_RANGE
        parts[self._driven] = 0  # what it is told decides
        is_small = (ranges > _JOINT_RANGE * usual[:, None]) & (ranges < _SMALL_RANGE * usual[:, None])
        parts[is_small.mean(1) > _FEW] = 0  # a range of any size is usual
        parts[self._is_gripper] = _GRIPPER_RANGE
        return np.where(usual > _LEAST_RANGE, parts * usual, 0)

    def _holds(self, tracks: Tracks, idle: Array) -> Holds:
        count = len(tracks.steps)
        repeats = np.zeros((len(self._joints), count), bool)
        repeats[:, :-1] = np.diff(tracks.values[self._joints]) == 0
        stays = np.concatenate(
            [repeats & (tracks.remaining > 0), self._stillness.stays(tracks, self._driven)]
        )
        starts, stops = runs_of(stays.ravel(), np.zeros(0, np.int64))
        is_long = stops - starts >= self._pace.steps(0.5, 8)
        rules, starts = np.divmod(starts[is_long], count)
        stops = stops[is_long] - rules * count

        efforts = [~idle, *(np.abs(command(tracks, pair.action, pair.is_target)) for pair in self._pairs)]
        totals = np.zeros((len(efforts), count + 1))
        np.cumsum(np.stack(efforts) * ~idle, 1, float, totals[:, 1:])
        kinds, pieces = (rules - len(self._joints) + 1).clip(0), tracks.owners[starts]
        whole = totals[kinds, tracks.stops[pieces]] - totals[kinds, tracks.starts[pieces]]
        missed = totals[kinds, stops] - totals[kinds, starts]
        return Holds(rules, starts, stops, missed / whole.clip(self._least_efforts[kinds]))

    def see(self, tracks: Tracks, idle: Array) -> None:
        ranges = _ranges(tracks)
        rest_moves = (ranges > _SMALL_RANGE * self._usual_range[:, None]).mean(0) >= 0.5
        is_judged = tracks.pieces.is_whole & (tracks.pieces.lengths >= LEAST_STEPS) & rest_moves
        is_unused = (ranges < self._least_range[:, None]) & is_judged
        for piece in np.flatnonzero(is_unused.any(0)).tolist():
            self._mark_unused(tracks, piece, np.flatnonzero(is_unused[:, piece]))
        holds = self._holds(tracks, idle)
        for n in np.flatnonzero(holds.shares > self._largest_shares[holds.rules]).tolist():
            column, row = int(self._rule_columns[holds.rules[n]]), int(holds.starts[n])
            episode, step = tracks.place(row)
            span, shown = self._pace.span(holds.stops[n] + 1 - row), self._episodes.source_step(episode, step)
            what = f"has {tracks.columns.title(column)} stuck at {tracks.value(column, row):.4g}"
            what += f" for {span} from step {shown}, while the rest moves."
            self.marks.append(Mark("stuck_joint", episode, step, str(tracks.columns.names[column]), what))

    def _mark_unused(self, tracks: Tracks, piece: int, unused: Ints) -> None:
        grippers = unused[self._is_gripper[unused]]
        column = int(grippers[-1] if len(grippers) else unused[0])  # the action comes last
        title, value = tracks.columns.title(column), tracks.value(column, tracks.starts[piece])
        if len(grippers):
            kind = "unused_gripper"
            what = f"never closes or opens its gripper, though most do: {title} stays near {value:.4g}."
        else:
            kind = "stuck_joint"
            what = f"has {title} stuck at {value:.4g} throughout; it moves in most episodes."
        episode = int(tracks.pieces.episodes[piece])
        self.marks.append(Mark(kind, episode, 0, str(tracks.columns.names[column]), what))


def _ranges(tracks: Tracks) -> Array:
    ranges: Array = tracks.highest(tracks.values) + tracks.highest(-tracks.values)
    return np.nan_to_num(ranges, nan=1)


def _grippers(columns: Columns) -> Array:
    """Those that are named so, and the switches in an action that has axes too."""
    is_named = np.array([bool(_GRIPPER.search(columns.label(n))) for n in range(len(columns))])
    is_switch = columns.is_action & ~columns.is_drive & columns.is_drive.any()
    return np.asarray(is_named | is_switch)
