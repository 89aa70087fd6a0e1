"""Telling rest from motion, in spite of sensor noise."""

import numpy as np

from epistore.jobs.inspect.hints.lag import Pair
from epistore.jobs.inspect.hints.norms import Pace
from epistore.jobs.inspect.hints.tracks import Tracks
from epistore.schemas.fields import Array

_WINDOW = 0.3  # seconds
_STILL = 0.01  # of the bulk, in a window
_SETTLING = 0.08  # the same, for a joint that is still on its way to a target that stays
_NOISE = 4  # lower quartiles of the third differences; about 4 standard deviations of a change by noise
_ALL_NOISE = 0.25  # of the bulk
_STILL_COLUMNS = 0.9


class Stillness:
    """A step is idle if the action stays, and it is zero or the observations stay too."""

    def __init__(self, sample: Tracks, pace: Pace, pairs: list[Pair]) -> None:
        self.window = min(pace.steps(_WINDOW, 4), 100)
        columns = sample.columns
        noise = _NOISE * np.quantile(sample.jerks, 0.25, 1)
        self._tolerance = noise.clip(_STILL, _ALL_NOISE).astype(np.float32)[:, None]
        self._settling = self._tolerance.copy()
        followers = [pair.state for pair in pairs if pair.is_target]
        self._settling[followers] = self._tolerance[followers].clip(_SETTLING)
        is_clock = (sample.changes > 0).sum(1) >= 0.99 * (sample.steps > 0).sum()
        self._actions = columns.is_action
        self._states = ~columns.is_action & (noise < _ALL_NOISE) & ~is_clock
        self._drives = columns.is_drive
        self._zero = (-columns.middle / columns.bulk)[self._drives, None].astype(np.float32)
        self.applies = bool(self._states.any() or self._drives.any())

    def stays(self, tracks: Tracks, columns: Array) -> Array:
        """[columns, steps]: whether the value stays through the window that begins there."""
        return self._within(tracks, columns, self._tolerance[columns])

    def _within(self, tracks: Tracks, columns: Array, tolerance: Array) -> Array:
        window, values = self.window, tracks.values[columns]
        count = max(0, values.shape[1] - window)
        first, middle, last = values[:, :count], values[:, window // 2 :][:, :count], values[:, window:]
        stays = np.zeros(values.shape, bool)
        stays[:, :count] = (np.abs(middle - first) <= tolerance) & (np.abs(last - first) <= tolerance)
        return np.asarray(stays & (tracks.remaining >= window))

    def idle_steps(self, tracks: Tracks) -> Array:
        """Which steps lie in a window without motion."""
        count = len(tracks.steps)
        rests = np.zeros(count, bool)
        if self._states.any():
            stays = self._within(tracks, self._states, self._settling[self._states])
            rests = stays.sum(0, np.int32) >= _STILL_COLUMNS * self._states.sum()
        if self._drives.any():
            is_zero = (np.abs(tracks.values[self._drives] - self._zero) <= _STILL).all(0)
            rests |= self._counts(is_zero)[self.window :] > self.window
        begins = rests & self.stays(tracks, self._actions).all(0) & (tracks.remaining >= self.window)
        twitches = (np.abs(tracks.changes[self._actions]) > 2 * self._tolerance[self._actions]).any(0)
        begins &= self._counts(twitches)[self.window :] == twitches  # but for the step into the window
        return self._counts(begins)[:count] > 0

    def _counts(self, marked: Array) -> Array:
        """The marked steps in the window that ends at each step, and at those just past the last."""
        return np.convolve(marked, np.ones(self.window + 1, np.float32))
