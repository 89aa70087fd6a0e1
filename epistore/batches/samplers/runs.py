"""Caches for the frames of the runs that a block shuffle draws from at one time."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from epistore.schemas.errors import EpistoreWarning
from epistore.store.memory.frames import FrameCache
from epistore.store.reader import Store
from epistore.store.remote.cache import bytes_setting

_SETTING, _DEFAULT_BYTES = "EPISTORE_FRAME_CACHE_BYTES", 4 << 30
_MARGIN = 16  # frames that a run's windows and keyframe groups reach beyond it


@dataclass
class Video:
    """A camera that is stored as video. It is pickled with its dataset, which takes the cache to workers."""

    store: Store
    name: str
    cache: FrameCache | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.store.fields[self.name].shape


def cache_runs(videos: Sequence[Video], block: int, blocks: int) -> None:
    """Gives each video a cache for `blocks` runs of `block` items, or its share of the bytes allowed."""
    allowed = bytes_setting(_SETTING, _DEFAULT_BYTES)
    slots = [min(video.store.steps, blocks * (block + _MARGIN)) for video in videos]
    needed = sum(count * math.prod(video.shape) for count, video in zip(slots, videos, strict=True))
    if needed > allowed:
        slots = [count * allowed // needed for count in slots]
    if needed > allowed > 0:
        message = (
            f"The frames of {blocks} runs of {block} take {needed / 1e6:,.0f} MB, but the cache holds "
            f"{allowed / 1e6:,.0f} MB, so some are decoded again. Lower block or blocks, or raise {_SETTING}."
        )
        warnings.warn(message, EpistoreWarning, stacklevel=3)
    for count, video in zip(slots, videos, strict=True):
        video.cache = FrameCache(count, video.shape) if count else None
