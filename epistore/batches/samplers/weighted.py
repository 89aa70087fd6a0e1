"""Drawing from parts by weight, in constant memory."""

import zlib
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from epistore.batches.samplers.order import Order
from epistore.batches.samplers.wrappers import Wrapper
from epistore.prep.sampling.shuffling import permuted_in_laps
from epistore.schemas.fields import Ints
from epistore.schemas.windows import whole_number

_BLOCK = 1 << 15


class WeightedOrder(Order[int]):
    """Indices into parts that lie end to end. Each part is used up before it starts again, in a new order.

    All epochs and ranks are cut from one endless run of draws. How many of its first n draws go to each part
    is a formula of n, and the draws are shuffled a block at a time, so any block can be computed by itself.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        shares: Sequence[Fraction],
        seed: int,
        samples: int | None,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        super().__init__(seed, rank, world_size)
        self._sizes, self._shares = list(sizes), list(shares)
        self._samples = sum(sizes) if samples is None else whole_number("samples", samples)

    def _length(self, wrapper: Wrapper | None) -> int:
        return self._samples if wrapper else self._ranks.steps(self._samples, 1, drop_last=False)

    def _entries(self, epoch: int, start: int, wrapper: Wrapper | None) -> Iterator[int]:
        rank, ranks = (0, 1) if wrapper else self._ranks.both()
        draws = self._length(wrapper) * ranks
        position = start * ranks + rank  # the ranks take turns
        while position < draws:
            low = position - position % _BLOCK
            high = min(low + _BLOCK, draws)
            places = np.arange(position - low, high - low, ranks)
            yield from self._block(epoch * draws + low, epoch * draws + high, places).tolist()
            position += len(places) * ranks

    def _block(self, low: int, high: int, places: Ints) -> Ints:
        """The indices at some places of the block of draws from `low` to `high`."""
        before = self._counts(low)
        parts = np.repeat(np.arange(len(before)), self._counts(high) - before)
        np.random.default_rng([self._seed, 0, low]).shuffle(parts)
        indices, first = np.empty(len(places), np.int64), 0
        for part, size in enumerate(self._sizes):
            is_drawn = parts == part
            if len(own := np.flatnonzero(is_drawn[places])):
                turns = before[part] + np.cumsum(is_drawn)[places[own]] - 1
                indices[own] = first + permuted_in_laps(turns, size, [self._seed, 1, part])
            first += size
        return indices

    def _counts(self, draws: int) -> Ints:
        """How many of the first `draws` go to each part. No count ever falls as `draws` grows."""
        counts, shares_left = [], sum(self._shares)
        for share in self._shares:
            count = round(draws * share / shares_left) if share else 0
            counts.append(count)
            draws -= count
            shares_left -= share
        return np.array(counts, np.int64)

    def _layout(self) -> dict[str, int]:
        digest = zlib.crc32(" ".join(map(str, self._sizes + self._shares)).encode())
        return {"size": self._samples, "sizes_and_weights": digest}
