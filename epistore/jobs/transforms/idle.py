"""Transforms that look at idle steps."""

from dataclasses import dataclass

import numpy as np

from epistore.jobs.inspect.checks.idle import idle_ends
from epistore.jobs.stats.fitting import has_stats
from epistore.jobs.transforms.excerpts import select
from epistore.jobs.transforms.steps.base import require_time
from epistore.jobs.transforms.steps.cut import Cut
from epistore.prep.actions.gamepad import Packing
from epistore.prep.blocks import read_blocks
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing


@dataclass(frozen=True)
class DropIdle:
    """`--drop-idle`: leaves out the episodes in which the gamepad rests for at least `share` of the steps."""

    share: float

    def __call__(self, source: Source) -> Source:
        packing = Packing.of(source.fields)
        if packing is None:
            raise UsageError("--drop-idle is for gamepad logs, and these are none.", "Leave it out.")
        episodes, idle = source.episodes, np.zeros(len(source.episodes))
        for start, packed in read_blocks(source, "action"):
            owners = episodes.ends.searchsorted(start + np.flatnonzero(packing.idle(packed)), "right")
            np.add.at(idle, owners, 1)
        dropped = idle / np.maximum(episodes.lengths, 1) >= self.share
        names = [episodes.names[number] for number in np.flatnonzero(dropped).tolist()]
        what = f"{counted(len(names), 'episode')} idle in at least {100 * self.share:g}% of their steps"
        if dropped.all():
            raise DataError(
                f"--drop-idle leaves nothing: there are {what}.",
                "Raise it, such as to 0.95.",
                leaves_nothing=True,
            )
        result = select(source, np.flatnonzero(~dropped))
        result.account.note(f"--drop-idle leaves out {what}: {listing(names)}.")
        return result


@dataclass(frozen=True)
class TrimIdle:
    """`--trim-idle`: cuts the idle steps at each end of an episode, but for the one next to the motion."""

    def __call__(self, source: Source) -> Source:
        require_time(source, "--trim-idle")
        action = source.fields.get("action")
        if action is None or not (has_stats(action) and action.width):
            raise UsageError("--trim-idle needs an action, and there is none.", "Name it with --action-keys.")
        packing = Packing.of(source.fields)
        heads, tails = _resting_ends(source, packing) if packing else idle_ends(source)
        lengths = source.episodes.lengths
        firsts = np.maximum(heads - 1, 0)
        stops = np.minimum(np.maximum(lengths - tails, firsts) + 1, lengths)
        result = Cut(source, firsts, stops, keeps_endings=True)
        result.account.note(f"--trim-idle {result.outcome}.")
        if rewarded := _rewarded_outside(source, firsts, stops):
            steps = counted(rewarded, "step")
            result.account.note(f"--trim-idle cuts {steps} whose reward is not 0, which changes the returns.")
        source.close()
        return result


def _resting_ends(source: Source, packing: Packing) -> tuple[Ints, Ints]:
    """For each episode, the steps at its start and at its end in which the gamepad rests."""
    episodes = source.episodes
    heads, tails = episodes.lengths.copy(), episodes.lengths.copy()
    for start, packed in read_blocks(source, "action"):
        rows = start + np.flatnonzero(~packing.idle(packed))
        owners = episodes.ends.searchsorted(rows, "right")
        np.minimum.at(heads, owners, rows - episodes.starts[owners])
        np.minimum.at(tails, owners, episodes.ends[owners] - 1 - rows)
    return heads, tails


def _rewarded_outside(source: Source, firsts: Ints, stops: Ints) -> int:
    """How many steps outside of `firsts:stops` have a reward."""
    if "reward" not in source.fields:
        return 0
    count = 0
    for start, rewards in read_blocks(source, "reward"):
        rows = start + np.flatnonzero(rewards.reshape(len(rewards), -1).any(1))
        owners = source.episodes.ends.searchsorted(rows, "right")
        steps = rows - source.episodes.starts[owners]
        count += int(((steps < firsts[owners]) | (steps >= stops[owners])).sum())
    return count
