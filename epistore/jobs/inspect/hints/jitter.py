"""Episodes that shake far more than the rest, and how smooth each one is."""

import numpy as np

from epistore.jobs.inspect.hints.lag import Pair
from epistore.jobs.inspect.hints.norms import LEAST_EPISODES, LEAST_STEPS, Mark, fence
from epistore.jobs.inspect.hints.tracks import Tracks
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array

_APART = 4  # steps; a spike or a jump disturbs no two third differences that are this far apart
_UNSEEN = 0.001  # of the bulk
_SPEED = 0.1  # quick motion is rough by this share of its speed
_LEAST_RATIO = 2.2
_OTHERS = 2  # times the limit, for dimensions that follow no action
_SPREADS = 8


class Jitter:
    """Roughness is the mean third difference, which smooth motion hardly has."""

    def __init__(self, sample: Tracks, episodes: Episodes, pairs: list[Pair]) -> None:
        self._episodes = episodes
        self.marks: list[Mark] = []
        self._travel, self._turning = np.zeros((2, len(episodes)))
        is_long = sample.pieces.lengths >= LEAST_STEPS
        self._usual = np.zeros((len(sample.columns), 1))
        self._limits = np.full_like(self._usual, np.inf)
        if is_long.sum() >= LEAST_EPISODES:
            shaking = _shaking(sample)
            roughness = sample.sums(shaking) / sample.pieces.lengths
            self._usual = np.median(roughness[:, is_long], 1, keepdims=True)
            limits = fence(self._ratios(sample, shaking)[:, is_long], _SPREADS).clip(_LEAST_RATIO)
            # Objects rattle when they are hit, and contacts come and go.
            is_driven = sample.columns.is_action.copy()
            is_driven[[pair.state for pair in pairs]] = True
            is_restless = (sample.jerks > 0).mean(1) > 0.5
            self._limits[is_restless, 0] = _OTHERS * limits[is_restless]
            self._limits[is_driven, 0] = limits[is_driven]
            self._limits[sample.columns.is_switch & (sample.columns.is_drive | ~is_driven)] = np.inf

    def _ratios(self, tracks: Tracks, shaking: Array) -> Array:
        """[columns, pieces]: the roughness, over what is to be expected."""
        lengths, changes = tracks.pieces.lengths, tracks.changes
        strides = np.zeros_like(changes)
        strides[:, 3:] = changes[:, 3:] + changes[:, 2:-1] + changes[:, 1:-2] + changes[:, :-3]
        speed = tracks.sums(np.abs(strides, out=strides)) / (4 * lengths)
        ratios = tracks.sums(shaking) / lengths / (self._usual + _UNSEEN + _SPEED * speed)
        return np.where(lengths >= LEAST_STEPS, ratios, 0)

    def see(self, tracks: Tracks) -> None:
        self._measure(tracks)
        shaking = _shaking(tracks)
        ratios = self._ratios(tracks, shaking)
        excess = ratios / self._limits
        for piece in np.flatnonzero(excess.max(0) > 1).tolist():
            column, start = int(excess[:, piece].argmax()), tracks.starts[piece]
            own = shaking[column, start : tracks.stops[piece]]
            episode, step = tracks.place(start + max(0, int((own > own.mean()).argmax()) - _APART))
            place = f"{tracks.columns.title(column)} from step {self._episodes.source_step(episode, step)}"
            what = f"jitters in {place}: it is {ratios[column, piece]:.1f} times as rough as usual."
            self.marks.append(Mark("jitter", episode, step, str(tracks.columns.names[column]), what))

    def _measure(self, tracks: Tracks) -> None:
        columns = tracks.columns
        measured = ~columns.is_switch if not columns.is_switch.all() else columns.is_switch
        if (measured & columns.is_action).any():
            measured = measured & columns.is_action
        speeds = np.abs(tracks.changes[measured]).sum(0)
        both = np.where(tracks.steps >= 2, speeds + np.roll(speeds, 1), 0)
        np.add.at(self._travel, tracks.pieces.episodes, tracks.sums(both))
        np.add.at(self._turning, tracks.pieces.episodes, tracks.sums(tracks.bends[measured].sum(0)))

    def smoothness(self) -> Array:
        """For each episode, 1 - sum |v[t] - v[t-1]| / sum (|v[t]| + |v[t-1]|), where v is a step's change."""
        travel = np.where(self._travel > 0, self._travel, np.nan)
        return np.asarray((1 - self._turning / travel).clip(0, 1))


def _shaking(tracks: Tracks) -> Array:
    """[columns, steps]: the smaller of two third differences."""
    jerks = tracks.jerks
    shaking = np.zeros_like(jerks)
    np.minimum(jerks[:, _APART:], jerks[:, :-_APART], out=shaking[:, _APART:])
    shaking[:, tracks.steps < _APART + 3] = 0
    return shaking
