"""How many steps the state takes to follow the action."""

from typing import NamedTuple

import numpy as np

from epistore.jobs.inspect.checks.passes import dimensions
from epistore.jobs.inspect.hints.norms import LEAST_EPISODES, LEAST_STEPS, Mark, Pace
from epistore.jobs.inspect.hints.tracks import Tracks
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array

_REACH = 0.7  # seconds, either way
_MOST_REACH = 36  # steps
_PAIRING_STEPS = 20_000
_MOST_PAIRS = 8
_PAIRED = 0.6  # the least correlation of a pair over the sample,
_TRUSTED = 0.6  # and of all pairs in one episode
_PLAIN = 0.85  # the least correlation for a note on the whole dataset
_COPIED = 0.97  # and for one on an action that comes after its effect, as a policy's reaction does too
_CLIP = 4  # root mean squares; a spike must not decide
_LEAST_SHIFT = 1.4  # steps
_SPREADS = 6
_BETTER = 0.85  # the most that the best lag may leave unexplained, of what the usual one leaves


class Pair(NamedTuple):
    """A column of the action, and the observed one whose changes follow it best.

    If `is_target`, the action is a position to reach, and its changes are compared. Otherwise it is a delta
    or a velocity, and is compared as it is.
    """

    action: int
    state: int
    is_target: bool
    correlation: float


class Lags:
    """At a lag of 1, the action of step t shows in the state of step t + 1."""

    def __init__(self, sample: Tracks, episodes: Episodes, pace: Pace, pairs: list[Pair]) -> None:
        self._episodes, self._pace, self._columns = episodes, pace, sample.columns
        reach = _reach(sample, pace)
        self._shifts = np.arange(-reach, reach + 1)
        self._pairs = pairs[:_MOST_PAIRS]
        self.lags = np.full(len(episodes), np.nan)
        self._is_clear = np.zeros(len(episodes), bool)
        self._usual = 0  # a place in `_shifts`
        if self._pairs:
            self._sizes = [_sizes(side) for side in self._sides(sample)]
            self._usual = int(np.median(self._correlations(sample), 1).argmax())

    def _sides(self, tracks: Tracks) -> tuple[Array, Array]:
        commands = np.stack([command(tracks, pair.action, pair.is_target) for pair in self._pairs])
        signs = np.sign([pair.correlation for pair in self._pairs]).astype(np.float32)[:, None]
        return commands * signs, tracks.changes[[pair.state for pair in self._pairs]]

    def _correlations(self, tracks: Tracks) -> Array:
        """[shifts, pieces], each over the steps in which both sides have a value."""
        reach, starts, stops = self._shifts[-1], tracks.starts, tracks.stops
        gaps = reach * np.arange(1, len(starts) + 1)  # zeros between pieces keep them apart at every shift
        sides = np.zeros((2, len(self._pairs), stops[-1] + gaps[-1] + reach), np.float32)
        starts, stops = starts + gaps, stops + gaps
        places = np.arange(len(tracks.owners)) + gaps[tracks.owners]
        for side, values, size in zip(sides, self._sides(tracks), self._sizes, strict=True):
            side[:, places] = (values / size).clip(-_CLIP, _CLIP)
        sides[:, :, starts] = 0  # a first step has no change
        commands, responses = sides[0, :, reach:-reach], sides[1]
        products = []
        for first in range(len(self._shifts)):
            product = np.einsum("pn,pn->n", commands, responses[:, first : first + commands.shape[1]])
            products.append(np.add.reduceat(product, starts - reach))
        energy = np.einsum("spn,spn->sn", sides, sides).cumsum(1, float)
        ahead, behind = self._shifts.clip(0)[:, None], (-self._shifts).clip(0)[:, None]
        commanded = energy[0, stops - 1 - ahead] - energy[0, starts + behind]
        responded = energy[1, stops - 1 - behind] - energy[1, starts + ahead]
        return np.asarray(np.stack(products) / np.sqrt(commanded.clip(1e-3) * responded.clip(1e-3)))

    def see(self, tracks: Tracks) -> None:
        """Of an episode in pieces, the last piece that shows a lag counts."""
        if not self._pairs:
            return
        correlations = self._correlations(tracks)
        best, each = correlations.argmax(0), np.arange(len(tracks.pieces))
        inner = best.clip(1, len(self._shifts) - 2)
        before, peak, after = (correlations[inner + offset, each] for offset in (-1, 0, 1))
        fraction = (after - before) / (2 * (2 * peak - before - after).clip(1e-9))  # the top of a parabola
        is_known = (peak >= _TRUSTED) & (best == inner) & (tracks.pieces.lengths >= LEAST_STEPS)
        is_clear = 1 - peak < _BETTER * (1 - correlations[self._usual])
        owners = tracks.pieces.episodes[is_known]
        self.lags[owners] = (self._shifts[best] + fraction)[is_known].round(1) + 0.0  # no -0.0
        self._is_clear[owners] = is_clear[is_known]

    def marks(self) -> list[Mark]:
        known = self.lags[np.isfinite(self.lags)]
        if len(known) < LEAST_EPISODES:
            return []
        usual = float(np.median(known))
        limit = max(_LEAST_SHIFT, _SPREADS * float(np.median(np.abs(known - usual))))
        marks = []
        for episode in np.flatnonzero(self._is_clear & (np.abs(self.lags - usual) >= limit)).tolist():
            lag = self.lags[episode]
            what = f"has a lag of {lag:g} steps from action to {self._followers()}; most have {usual:.1f}."
            marks.append(Mark("lag", episode, 0, "action", what))
        return marks

    def _followers(self) -> str:
        field = self._columns.fields[self._pairs[0].state]
        states = [pair.state for pair in self._pairs if self._columns.fields[pair.state] is field]
        numbers = np.unique(self._columns.numbers[states])
        return field.name if len(numbers) == field.width else dimensions(field, numbers)

    def notes(self) -> list[str]:
        """A lag that the whole dataset has."""
        known = self.lags[np.isfinite(self.lags)]
        if not len(known) or len(known) < len(self.lags) / 2:
            return []
        if abs(self._pairs[0].correlation) < _PLAIN:
            return []
        lag, name = round(float(np.median(known))), self._columns.names[self._pairs[0].state]
        flag = f"--shift action={1 - lag} makes the lag one step"
        if lag >= self._pace.steps(0.1, 3):
            span = self._pace.span(lag)
            return [f"{name} follows the action by {span}. If the robot is not that slow, {flag}."]
        if lag <= 0 and abs(self._pairs[0].correlation) >= _COPIED:
            return [
                f"{name} already shows the action of its own step (a lag of {lag}). If not meant, {flag}."
            ]
        return []


def _reach(sample: Tracks, pace: Pace) -> int:
    """The largest lag that is looked for, either way."""
    typical = int(np.median(sample.pieces.lengths))
    return max(2, min(pace.steps(_REACH, 8), _MOST_REACH, typical // 3))


def command(tracks: Tracks, column: int, is_target: bool) -> Array:
    """The change of state that an action asks for, up to a factor."""
    if is_target:
        return np.asarray(tracks.changes[column])
    zero = np.float32(-tracks.columns.middle[column] / tracks.columns.bulk[column])
    offsets: Array = tracks.values[column] - zero
    return np.nan_to_num(offsets)


def _sizes(rows: Array) -> Array:
    """Root mean squares [rows, 1], to which a wild value adds no more than a bulk would."""
    return np.asarray(np.sqrt(np.square(rows.clip(-1, 1)).mean(1, keepdims=True)).clip(1e-9))


def _standardized(rows: Array) -> Array:
    rows = (rows / _sizes(rows)).clip(-_CLIP, _CLIP)
    rows -= rows.mean(1, keepdims=True)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-3))


def find_pairs(sample: Tracks, pace: Pace) -> list[Pair]:
    """The best pairs, by their correlation at any shift."""
    columns, reach = sample.columns, _reach(sample, pace)
    actions, states = np.flatnonzero(columns.is_action), np.flatnonzero(~columns.is_action)
    count = min(len(sample.owners), _PAIRING_STEPS)
    if not len(actions) or not len(states) or count < 2 * (reach + LEAST_STEPS):
        return []
    readings = [(int(column), is_target) for column in actions for is_target in (True, False)]
    commands = _standardized(np.stack([command(sample, *reading)[:count] for reading in readings]))
    responses = _standardized(sample.changes[states, :count])
    inner = commands[:, reach:-reach]
    shifted = np.stack([inner @ responses[:, n : n + inner.shape[1]].T for n in range(2 * reach + 1)])
    best: dict[int, Pair] = {}
    for row, (action, is_target) in enumerate(readings):
        shift, state = np.unravel_index(np.abs(shifted[:, row]).argmax(), (len(shifted), len(states)))
        pair = Pair(action, int(states[state]), is_target, float(shifted[shift, row, state]))
        least = abs(best[action].correlation) if action in best else _PAIRED
        if abs(pair.correlation) > least and 0 < shift < 2 * reach:
            best[action] = pair
    return sorted(best.values(), key=lambda pair: -abs(pair.correlation))
