"""A source whose episodes show some of the steps of another's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from epistore.converters.assembly.keys.naming import TERMINALS, is_success
from epistore.jobs.domains import domain_of
from epistore.jobs.transforms.base import Forwarding, Frame
from epistore.prep.blocks import BLOCK_BYTES
from epistore.schemas.episodes import strided
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import spans
from epistore.schemas.source import Source

_END_FLAGS = {"done", "dones", "truncated", "is_last", *TERMINALS}
_GAP_ROWS, _GAP_BYTES = 32, 1 << 16  # a gap within either costs less to read than to jump


class Restepped(Forwarding):
    """Step k of episode i is step `firsts[i] + floor(k * strides[i])` of the same episode of `inner`.

    A field in `offsets` is taken that many steps later. A subclass overrides `_compute` for the fields in
    `computed`, whose values are not just taken.
    """

    def __init__(
        self, inner: Source, lengths: Ints, firsts: Ints, strides: Array, offsets: Mapping[str, int]
    ) -> None:
        super().__init__(inner)
        self.firsts, self.strides, self.offsets = firsts, strides, offsets
        self.computed: set[str] = set()
        self.episodes = inner.episodes.restepped(lengths, firsts, strides)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        if start >= stop:
            return {name: self.fields[name].empty(0) for name in names}
        owners, steps = self._locate(start, stop)
        found, by_offset = {}, defaultdict(list)
        for name in names:
            if name in self.computed:
                found[name] = self._compute(self.fields[name], owners, steps)
            else:
                by_offset[self.offsets.get(name, 0)].append(name)
        for offset, together in by_offset.items():
            found |= take_rows(self.inner, together, self.inner_rows(owners, steps) + offset)
        return {name: found[name] for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return self._undecoded(self.inner.read_jpeg, name, start, stop)

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return self._undecoded(self.inner.read_packets, name, start, stop)

    def take_episodes(self, chosen: Ints) -> Self:
        part = super().take_episodes(chosen)
        part.firsts, part.strides = self.firsts[chosen], self.strides[chosen]
        return part

    def _undecoded(
        self, read: Callable[[str, int, int], list[Frame]], name: str, start: int, stop: int
    ) -> list[Frame]:
        rows = self._frame_rows(self.fields[name], *self._locate(start, stop))
        frames = []
        for run in _runs(rows, self.fields[name].row_bytes):
            encoded = read(name, int(run[0]), int(run[-1]) + 1)
            frames += [encoded[place] for place in (run - run[0]).tolist()]
        return frames

    def inner_rows(self, owners: Ints, steps: Ints) -> Ints:
        """The rows of `inner` that some steps of some episodes show."""
        return self.inner.episodes.starts[owners] + self.firsts[owners] + strided(steps, self.strides[owners])

    def _frame_rows(self, field: Field, owners: Ints, steps: Ints) -> Ints:
        return self.inner_rows(owners, steps) + self.offsets.get(field.name, 0)

    def _compute(self, field: Field, owners: Ints, steps: Ints) -> Array:
        raise KeyError(field.name)

    def _locate(self, start: int, stop: int) -> tuple[Ints, Ints]:
        rows = np.arange(start, stop)
        owners = self.episodes.ends.searchsorted(rows, "right")
        return owners, rows - self.episodes.starts[owners]


def take_rows(source: Source, names: Sequence[str], rows: Ints) -> dict[str, Array]:
    """Some rows, in any order. No read is much larger than a block, however far apart they are."""
    distinct, places = np.unique(rows, return_inverse=True)
    blocks: dict[str, list[Array]] = {name: [] for name in names}
    for run in _runs(distinct, sum(source.fields[name].row_bytes for name in names)):
        for name, values in source.read(names, int(run[0]), int(run[-1]) + 1).items():
            blocks[name].append(values if len(values) == len(run) else values[run - run[0]])
    found = {name: source.fields[name].concatenate(blocks[name]) for name in names}
    if np.array_equal(distinct, rows):
        return found
    return {name: values[places] for name, values in found.items()}


def take_field(source: Source, name: str, rows: Ints) -> Array:
    return take_rows(source, [name], rows)[name]


def fold_rows(source: Source, field: Field, fold: np.ufunc, starts: Ints, stops: Ints) -> Array:
    """A field's rows `starts[i]:stops[i]` folded into one, such as by `np.add`. No stretch is empty."""
    sizes = stops - starts
    firsts = np.cumsum(sizes) - sizes
    values = take_field(source, field.name, spans(starts, stops))
    exact = np.float64 if values.dtype.kind == "f" else field.numpy_dtype
    return np.asarray(fold.reduceat(values.astype(exact), firsts), field.numpy_dtype)


def _runs(rows: Ints, row_bytes: int) -> Iterator[Ints]:
    """Rising rows, in the groups that are read by one call each."""
    if len(rows):
        row_bytes = max(1, row_bytes)
        is_gap = np.diff(rows) > max(_GAP_ROWS, _GAP_BYTES // row_bytes)
        is_new_block = np.diff((rows - rows[0]) // max(1, BLOCK_BYTES // row_bytes)) > 0
        yield from np.split(rows, np.flatnonzero(is_gap | is_new_block) + 1)


def end_flags(source: Source) -> set[str]:
    """The fields that tell that an episode has ended or succeeded. One step's must not get lost."""
    scalars = (name for name, field in source.fields.items() if field.kind == "array" and field.width == 1)
    return {name for name in scalars if name.lower() in _END_FLAGS or is_success(name)}


def require_time(source: Source, flag: str) -> None:
    """Refuses data whose steps are no moments in time."""
    domain = domain_of(source)
    if not domain.has_windows:
        raise UsageError(
            f"{flag} cannot cut the {domain.nouns.step}s of {domain.nouns.episode}s.", "Leave it out."
        )
