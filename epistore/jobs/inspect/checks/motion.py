"""How episodes move: jumps that look like a missed reset, and idle starts."""

import math
from collections.abc import Sequence

import numpy as np

from epistore.jobs.inspect.checks.passes import Block, Places
from epistore.jobs.inspect.checks.spread import Spread
from epistore.jobs.inspect.checks.yardstick import Yardstick
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding

_SMOOTH = 0.06  # the most that a smooth dimension usually changes in a step, as a share of its bulk
_JUMP_CHANGES = 10  # a jump is this many usual changes,
_JUMP_SHARE = 0.1  # and this share of the bulk,
_JUMP_DIMENSIONS = 0.4  # in this share of the smooth dimensions
_JUMP_NEIGHBOURS = 4  # quick motion lasts, and a spike comes back
_STILL = 0.02  # of the bulk
_STILL_DIMENSIONS = 0.8  # the others may be noise
_IDLE_STEPS, _IDLE_SHARE = 20, 0.2


class Jumps:
    """A reset moves much of the state at once. A gripper, an impact or an angle that wraps does not."""

    def __init__(self, observed: Sequence[Yardstick], episodes: Episodes) -> None:
        self._places = Places("jump", episodes)
        self._limits = {}
        self._smooth = 0  # dimensions
        for usual in observed:
            smooth = (usual.usual_change < _SMOOTH * usual.bulk) & ~usual.is_constant & ~usual.is_switch
            limit = np.maximum(_JUMP_CHANGES * usual.usual_change, _JUMP_SHARE * usual.bulk)
            if smooth.any():
                self._limits[usual.field.name] = np.where(smooth, limit, np.inf)
                self._smooth += int(smooth.sum())
        self.names = list(self._limits)

    def see(self, block: Block) -> None:
        counts = np.stack([self._jumping(block, name).sum(1) for name in self.names], 1)
        needed = max(min(2, self._smooth), math.ceil(_JUMP_DIMENSIONS * self._smooth))
        for row in np.flatnonzero(counts.sum(1) >= needed).tolist():
            episode, step = int(block.owners[row]), int(block.steps[row])
            if not self._places.has(episode):
                moved = f"{counts[row].sum()} of {self._smooth} smooth dimensions"
                shown = self._places.source_step(episode, step)
                what = f"jumps at step {shown} in {moved}, as at a missed reset."
                self._places.add(episode, what, self.names[counts[row].argmax()], step)

    def _jumping(self, block: Block, name: str) -> Array:
        changes, limit = block.changes(name), self._limits[name]
        sizes = np.abs(np.pad(changes, ((1, 1), (0, 0))))
        jumping: Array = sizes[1:-1] > np.maximum(limit, _JUMP_NEIGHBOURS * np.maximum(sizes[:-2], sizes[2:]))
        rows, columns = np.nonzero(jumping)
        change, value = changes[rows, columns], block.values[name][rows, columns].astype(float)
        wraps = np.abs(np.abs(change) - 2 * np.pi) < 0.2
        flips = np.abs(2 * value - change) < 0.05 * np.abs(change)  # a quaternion's sign
        jumping[rows, columns] = ~(wraps | flips)
        return jumping

    def findings(self) -> list[Finding]:
        return self._places.findings()


class IdleStarts:
    """Idle: the action stays at its first value, and that is zero or the observations stay too."""

    def __init__(self, action: Yardstick, observed: Sequence[Yardstick], episodes: Episodes) -> None:
        self._action, self._observed, self._episodes = action, observed, episodes
        self.idle = np.zeros(len(episodes), np.int64)  # an episode that is never seen is not idle
        self._first: dict[str, Array] = {}

    def see(self, block: Block) -> None:
        active = np.flatnonzero(~(self._stays(block, self._action).all(1) & self._rests(block)))
        begun = block.owners[block.lead :][block.steps[block.lead :] == 0]
        self.idle[begun] = self._episodes.lengths[begun]
        owners, firsts = np.unique(block.owners[active], return_index=True)
        self.idle[owners] = np.minimum(self.idle[owners], block.steps[active[firsts]])

    def _rests(self, block: Block) -> Array:
        action, drives = self._action, _drives(self._action)
        zero = (np.abs(block.values["action"]) <= _STILL * action.bulk) | action.is_constant
        is_zero = np.asarray(zero[:, drives].all(1) & drives.any())
        still = [self._stays(block, usual)[:, ~usual.is_constant] for usual in self._observed]
        if not sum(part.shape[1] for part in still):
            return is_zero
        share = np.hstack(still).mean(1)
        if action.field.width == 1 and action.field.numpy_dtype.kind in "iu":
            return np.asarray(share == 1)  # choice 0 may be a move, and a move may change one cell of a grid
        return np.asarray(is_zero | (share >= _STILL_DIMENSIONS))

    def _stays(self, block: Block, usual: Yardstick) -> Array:
        """Where the values are those of the episode's first step, which may lie in an earlier block."""
        name = usual.field.name
        starts = np.arange(len(block.steps)) - block.steps
        first = block.values[name][starts.clip(0)].astype(float)
        first[starts < 0] = self._first.get(name, 0)
        self._first[name] = first[-1]
        with np.errstate(invalid="ignore"):
            is_near = np.abs(block.values[name] - first) <= _STILL * usual.bulk
        return np.asarray(is_near | usual.is_constant)

    def findings(self) -> list[Finding]:
        places, lengths = Places("idle_start", self._episodes), self._episodes.lengths
        for episode in np.flatnonzero(self.idle >= np.maximum(_IDLE_STEPS, _IDLE_SHARE * lengths)).tolist():
            idle = int(self.idle[episode])
            places.add(episode, f"is idle for its first {idle:,} of {lengths[episode]:,} steps.", "action", 0)
        return places.findings()


def _drives(action: Yardstick) -> Array:
    """The dimensions that are zero at rest. A gripper's need not be."""
    mostly_zero = action.middle == 0
    is_keyboard = action.is_switch.all() and (mostly_zero & action.is_signed).any()
    return np.asarray(mostly_zero if is_keyboard else ~action.is_switch)


def frozen_states(observed: Sequence[Spread], action: Spread | None, episodes: Episodes) -> list[Finding]:
    """Episodes in which the action changes and no observed vector does, though they do in most."""
    places = Places("frozen_state", episodes)
    moves = np.any([spread.moves for spread in observed], 0)
    if action is not None and observed and moves.mean() > 0.5:
        what = "has observations that never change, though its actions do."
        for episode in np.flatnonzero(~moves & action.moves & (episodes.lengths >= _IDLE_STEPS)).tolist():
            places.add(episode, what, observed[0].field.name, 0)
    return places.findings()
