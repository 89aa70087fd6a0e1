"""The range of every field, and its values that are not finite."""

import math

import numpy as np

from epistore.jobs.inspect.checks.nonfinite import NonFinite
from epistore.prep.blocks import blocks
from epistore.schemas.fields import Array
from epistore.schemas.progress import Progress
from epistore.schemas.reports import FieldReport
from epistore.schemas.source import Source


def read_ranges(source: Source, reports: dict[str, FieldReport], progress: Progress) -> NonFinite:
    """Fills in each field's range of finite values."""
    fields, episodes = source.fields, source.episodes
    non_finite = NonFinite()
    names = [n for n, f in fields.items() if f.width and (f.kind == "array" or f.dtype.startswith("float"))]
    progress.start("Reading", episodes.steps * sum(fields[name].row_bytes for name in names), "bytes")
    for group in source.read_groups(names):
        size = sum(fields[name].row_bytes for name in group)
        for start, stop in blocks(0, episodes.steps, size):
            for name, values in source.read(group, start, stop).items():
                if not _widen_range(reports[name], values):
                    non_finite.check(fields[name], values, start, episodes)
                    _widen_range(reports[name], values[np.isfinite(values)])
            progress.advance((stop - start) * size)
    for name in names:
        if name in episodes.finals and f"next_{name}" not in fields:
            owners = np.flatnonzero(episodes.finals[name])
            for start, stop in blocks(0, len(owners), fields[name].row_bytes):
                some = owners[start:stop]
                non_finite.check_final(fields[name], source.read_final(name, some), some, episodes)
    return non_finite


def _widen_range(report: FieldReport, values: Array) -> bool:
    """Takes in `values` if there are any and all are finite, and tells whether it did."""
    if not values.size:
        return False
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        return False
    report.min = low if report.min is None else min(report.min, low)
    report.max = high if report.max is None else max(report.max, high)
    return True
