"""Transforms that look at idle steps."""

from dataclasses import dataclass

import numpy as np

from epistore.jobs.blocks import read_blocks
from epistore.jobs.transforms.excerpts import select
from epistore.prep.actions.gamepad import Packing
from epistore.schemas.errors import DataError, UsageError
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
            raise DataError(f"--drop-idle leaves nothing: there are {what}.", "Raise it, such as to 0.95.")
        result = select(source, np.flatnonzero(~dropped))
        result.account.note(f"--drop-idle leaves out {what}: {listing(names)}.")
        return result
