"""The actions and observations of several episodes as one matrix, in units that suit every dimension."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epistore.jobs.inspect.checks.passes import dimensions
from epistore.jobs.inspect.checks.yardstick import TINY, Yardstick
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.source import Source

PIECE_STEPS = 10_000  # a longer episode is judged in pieces
MOST_COLUMNS = 256  # a wider field is an embedding or a grid, and no motion
_BATCH_VALUES = 1 << 18
_SAMPLE_VALUES = 1 << 20
_SAMPLE_PIECES = 256
_SAMPLE_READS = 32
_TURNS = (2 * np.pi, 360.0)
_LARGEST = 1e6  # bulks; keeps sums of squares within float32


class Columns:
    """The dimensions that vary, over all judged fields. Each array has one entry for each of them."""

    def __init__(self, judged: Sequence[Yardstick]) -> None:
        narrow = [usual for usual in judged if usual.field.width <= MOST_COLUMNS]
        places = [(usual, int(n)) for usual in narrow for n in np.flatnonzero(usual.bulk > TINY)]
        self.fields: list[Field] = [usual.field for usual, _ in places]
        self.numbers = np.array([n for _, n in places], np.int64)
        self.names = np.array([field.name for field in self.fields], str)
        self.is_action = self.names == "action"
        self.middle = np.array([usual.middle[n] for usual, n in places])
        self.bulk = np.array([usual.bulk[n] for usual, n in places])
        self.is_switch = np.array([usual.is_switch[n] for usual, n in places], bool)
        is_key = np.array([usual.is_signed[n] for usual, n in places], bool) & (self.middle == 0)
        self.is_drive = self.is_action & (is_key | ~self.is_switch)  # an axis, as against a gripper

    def __len__(self) -> int:
        return len(self.fields)

    def title(self, column: int) -> str:
        """Such as `action, dimension 3 (grip)`."""
        return dimensions(self.fields[column], [int(self.numbers[column])])

    def label(self, column: int) -> str:
        """The column's own name, or else its field's."""
        field = self.fields[column]
        return field.columns[self.numbers[column]] if field.columns else field.name


@dataclass(frozen=True)
class Pieces:
    """Episodes, with the long ones cut. Each array has one entry for each piece.

    Attributes:
        episodes: The position of its episode.
        first_steps: The step of that episode at which it starts.
        lengths: Its steps.
        is_last: Whether it ends its episode.
    """

    episodes: Ints
    first_steps: Ints
    lengths: Ints
    is_last: Array

    @classmethod
    def of(cls, episodes: Episodes, left_out: Sequence[int]) -> "Pieces":
        counts = -(-episodes.lengths // PIECE_STEPS)
        counts[list(left_out)] = 0
        owners = np.repeat(np.arange(len(episodes)), counts)
        ranks = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        whole = episodes.lengths[owners]
        firsts, stops = whole * ranks // counts[owners], whole * (ranks + 1) // counts[owners]
        return cls(owners, firsts, stops - firsts, stops == whole)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, key: slice | Ints) -> "Pieces":
        return Pieces(self.episodes[key], self.first_steps[key], self.lengths[key], self.is_last[key])

    @property
    def is_whole(self) -> Array:
        return np.asarray(self.is_last & (self.first_steps == 0))

    def sample(self, width: int) -> "Pieces":
        """Evenly spaced runs of pieces, so that few reads fetch them."""
        affordable = _SAMPLE_VALUES * len(self) // (int(self.lengths.sum()) * width)
        count = min(max(affordable, 8), _SAMPLE_PIECES)
        if count >= len(self):
            return self
        run = -(-count // _SAMPLE_READS)
        firsts = np.linspace(0, len(self) - run, count // run).astype(np.int64)
        return self[np.unique(firsts[:, None] + np.arange(run))]

    def batches(self, width: int) -> Iterator["Pieces"]:
        groups = (np.cumsum(self.lengths) - 1) // (_BATCH_VALUES // width + 1)
        cuts = [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(self)]
        for start, stop in itertools.pairwise(cuts):
            yield self[start:stop]


class Tracks:
    """Pieces end to end. `values` [columns, steps] is in bulks from the median, and NaN where not finite."""

    def __init__(self, source: Source, columns: Columns, pieces: Pieces) -> None:
        self.columns, self.pieces = columns, pieces
        self.stops = np.cumsum(pieces.lengths)
        self.starts = self.stops - pieces.lengths
        self.owners = np.repeat(np.arange(len(pieces)), pieces.lengths)
        self.steps = np.arange(len(self.owners)) - self.starts[self.owners]
        self.remaining = pieces.lengths[self.owners] - 1 - self.steps
        self.values = np.empty((len(columns), len(self.owners)), np.float32)
        rows = source.episodes.starts[pieces.episodes] + pieces.first_steps
        gaps = np.flatnonzero(rows[1:] != (rows + pieces.lengths)[:-1]) + 1
        for run in np.split(np.arange(len(pieces)), gaps):
            self._read(source, int(rows[run[0]]), self.values[:, self.starts[run[0]] : self.stops[run[-1]]])

    def _read(self, source: Source, first_row: int, target: Array) -> None:
        columns, count = self.columns, target.shape[1]
        names = list(dict.fromkeys(columns.names.tolist()))
        for name, rows in source.read(names, first_row, first_row + count).items():
            own = columns.names == name
            values = rows.reshape(count, -1).T[columns.numbers[own]].astype(float, order="C")
            values[np.isinf(values)] = np.nan
            with np.errstate(over="ignore"):
                values -= columns.middle[own, None]
                values /= columns.bulk[own, None]
            target[own] = values.clip(-_LARGEST, _LARGEST, out=values)

    @cached_property
    def changes(self) -> Array:
        """From the step before, and the short way round a circle.

        They are 0 at a piece's first step, beside NaN, and where a quaternion changes its sign.
        """
        changes = np.zeros_like(self.values)
        np.subtract(self.values[:, 1:], self.values[:, :-1], out=changes[:, 1:])
        changes[:, self.starts] = 0
        changes[np.isnan(changes)] = 0
        columns, rows = places_of(np.abs(changes) > 0.5)
        bulk = self.columns.bulk[columns]
        large = changes[columns, rows] * bulk
        for turn in _TURNS:
            wraps = np.abs(np.abs(large) - turn) < 0.1 * turn
            large[wraps] -= np.sign(large[wraps]) * turn
        changes[columns, rows] = large / bulk
        is_mirrored = np.abs(2 * self._own_units(columns, rows) - large) < 0.2 * np.abs(large)
        changes[self._flipped_quaternions(columns[is_mirrored], rows[is_mirrored])] = 0
        return changes

    def _flipped_quaternions(self, columns: Ints, rows: Ints) -> tuple[Ints, Ints]:
        """Around some places, the fours of columns that go from q to -q, which is the same rotation."""
        fours = (columns[:, None] - np.arange(4)).reshape(-1, 1) + np.arange(4)
        steps = np.repeat(rows, 4)[:, None]
        exists = (fours[:, 0] >= 0) & (fours[:, -1] < len(self.columns))
        fours, steps = fours[exists], steps[exists]
        old, new = self._own_units(fours, steps - 1), self._own_units(fours, steps)
        flips = np.abs(old + new).max(1) < 0.1 * np.abs(old - new).max(1)
        return fours[flips], steps[flips]

    def _own_units(self, columns: Ints | int, rows: Ints | int) -> Array:
        return np.asarray(
            self.values[columns, rows] * self.columns.bulk[columns] + self.columns.middle[columns]
        )

    @cached_property
    def bends(self) -> Array:
        """The size of the second difference that ends at each step."""
        bends = np.zeros_like(self.values)
        np.subtract(self.changes[:, 1:], self.changes[:, :-1], out=bends[:, 1:])
        bends[:, self.steps < 2] = 0
        return np.abs(bends, out=bends)

    @cached_property
    def jerks(self) -> Array:
        """The size of the third difference that ends at each step."""
        jerks = np.zeros_like(self.values)
        jerks[:, 2:] = np.diff(self.changes, 2)
        jerks[:, self.steps < 3] = 0
        return np.abs(jerks, out=jerks)

    def sums(self, values: Array) -> Array:
        """[..., steps] gives [..., pieces]."""
        return np.add.reduceat(values, self.starts, -1)

    def highest(self, values: Array) -> Array:
        """[..., steps] gives [..., pieces], without regard to NaN."""
        return np.fmax.reduceat(values, self.starts, -1)

    def place(self, row: int) -> tuple[int, int]:
        """The episode and step of a place along `values`."""
        piece = self.owners[row]
        return int(self.pieces.episodes[piece]), int(self.pieces.first_steps[piece] + self.steps[row])

    def value(self, column: int, row: int) -> float:
        """In the field's own units."""
        value = float(self._own_units(column, row))
        return value if abs(value) > 1e-6 * self.columns.bulk[column] else 0.0


def places_of(marked: Array) -> tuple[Ints, Ints]:
    """`np.nonzero` of a matrix, which is several times quicker by way of the flat places."""
    return np.divmod(np.flatnonzero(marked), marked.shape[1])


def runs_of(marked: Array, firsts: Ints) -> tuple[Ints, Ints]:
    """The start and stop of each run of marked places. A new run begins at each of `firsts`."""
    goes_on = np.zeros(len(marked) + 1, bool)
    goes_on[1:-1] = marked[1:] & marked[:-1]
    goes_on[firsts] = False
    return np.flatnonzero(marked & ~goes_on[:-1]), np.flatnonzero(marked & ~goes_on[1:]) + 1
