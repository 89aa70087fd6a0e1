"""Which rows each window shows. Every dataset finds its rows here."""

from bisect import bisect_right

import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.schemas.windows import WindowSpec


def window_counts(lengths: Ints, spec: WindowSpec) -> Ints:
    counts = lengths - spec.length + spec.pad_before + spec.pad_after + 1
    return np.where(lengths > 0, np.maximum(counts, 0), 0)


class WindowIndex:
    """Maps window numbers to rows, in memory that depends on the episodes and not on the windows."""

    def __init__(self, episode_ends: Ints, spec: WindowSpec, episodes: Ints | None = None) -> None:
        """Windows of `episodes` (default: all), ordered by episode and then by start."""
        lengths = np.diff(episode_ends, prepend=0)
        episodes = np.arange(len(lengths)) if episodes is None else episodes
        self._place(spec, episodes, episode_ends[episodes], lengths[episodes])

    @classmethod
    def of_spans(cls, starts: Ints, ends: Ints, spec: WindowSpec) -> "WindowIndex":
        """Windows of stretches of rows that need not be neighbours, each taken as an episode."""
        index = cls.__new__(cls)
        index._place(spec, np.arange(len(ends)), ends, ends - starts)
        return index

    def _place(self, spec: WindowSpec, episodes: Ints, ends: Ints, lengths: Ints) -> None:
        self.spec, self.episodes = spec, episodes
        counts = window_counts(lengths, spec)
        self.too_short: Ints = self.episodes[counts == 0]
        self._window_ends = np.cumsum(counts)
        self.size = int(counts.sum())
        self._first, self._last = ends - lengths, ends - 1
        self._shift = self._first - spec.pad_before - (self._window_ends - counts)

    def __len__(self) -> int:
        return self.size

    def locate(self, windows: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """For each window: the row of slot 0 were nothing clipped, its episode's first and last row,
        and that episode's place in `episodes`."""
        place = self._window_ends.searchsorted(windows, "right")
        return windows + self._shift.take(place), self._first.take(place), self._last.take(place), place

    def locate_one(self, window: int) -> tuple[int, int, int, int]:
        """`locate` for one window, in plain integers."""
        place = bisect_right(self._window_ends.data, window)
        return window + self._shift.item(place), self._first.item(place), self._last.item(place), place

    def table(self, start: int, stop: int) -> Ints:
        """Index rows: first real row, one past the last, first real slot, one past the last."""
        origin, first, last, _ = self.locate(np.arange(start, stop))
        low, high = np.maximum(origin, first), np.minimum(origin + self.spec.length, last + 1)
        return np.stack([low, high, low - origin, high - origin], axis=1)


def slot_rows(origin: Ints, first: Ints, last: Ints, offsets: Ints) -> tuple[Ints, Array]:
    """Rows `origin + offsets` clipped to `first ... last`, and which needed no clipping: [B, slots]."""
    wanted = origin[:, None] + offsets
    rows = np.maximum(wanted, first[:, None])
    np.minimum(rows, last[:, None], out=rows)
    return rows, rows == wanted
