"""How the statistics of each column have moved."""

import math
from collections.abc import Iterator, Sequence

from epistore.jobs.diff.fields import COUNTERS, SharedField
from epistore.jobs.diff.sides import Sides
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.schemas.differences import Drift
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.stats import FieldStats, Stats

_ROUNDING = 1e-9  # of a standard deviation. Sums in another order differ by less.


def find_drift(sides: Sides, fields: Sequence[SharedField], threads: int, progress: Progress) -> list[Drift]:
    """The columns whose mean or standard deviation differs, the largest change first."""
    fields = [field for field in fields if _is_measured(field)]
    if not fields:
        return []
    ours, theirs = (_fit(source, [field.name for field in fields], threads, progress) for source in sides)
    found = (drift for field in fields for drift in _drifts(field, ours[field.name], theirs[field.name]))
    return sorted((drift for drift in found if drift.size > _ROUNDING), key=lambda drift: -drift.size)


def _is_measured(field: SharedField) -> bool:
    are_numbers = all(has_stats(own) and own.width and not own.labels for own in (field.a, field.b))
    return are_numbers and field.name not in COUNTERS


def _fit(source: Source, names: Sequence[str], threads: int, progress: Progress) -> Stats:
    groups = [[source.fields[name] for name in group] for group in source.read_groups(names)]
    return fit_stats(source.read, groups, source.episodes, None, threads, progress)


def _drifts(field: SharedField, a: FieldStats, b: FieldStats) -> Iterator[Drift]:
    for column, ours, theirs in _columns(field):
        means = float(a.mean[ours]), float(b.mean[theirs])
        before, after = float(a.std[ours]), float(b.std[theirs])
        unit = before or after
        shift = (means[1] - means[0]) / unit if unit else math.nan
        spread = after / before if before else math.nan
        mean, std = (_finite(means[0]), _finite(means[1])), (_finite(before), _finite(after))
        yield Drift(field.name, column, mean, std, _finite(shift), _finite(spread))


def _columns(field: SharedField) -> list[tuple[str | int, int, int]]:
    """Each column's name, and its place on each side."""
    ours, theirs = field.a.columns or (), field.b.columns or ()
    if common := field.common_columns:
        return [(name, ours.index(name), theirs.index(name)) for name in common]
    names: Sequence[str | int] = theirs or ours or range(field.a.width)
    return [(name, place, place) for place, name in enumerate(names)]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
