"""The range of every field, and its values that are not finite."""

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.jobs.inspect.checks.nonfinite import NonFinite
from epistore.schemas.progress import Progress
from epistore.schemas.reports import FieldReport
from epistore.schemas.source import Source


def read_ranges(source: Source, reports: dict[str, FieldReport], progress: Progress) -> NonFinite:
    """Fills in each field's range of finite values."""
    fields, episodes, non_finite = source.fields, source.episodes, NonFinite()
    names = [
        name for name, f in fields.items() if f.width and (f.kind == "array" or f.dtype.startswith("float"))
    ]
    progress.start("Reading", episodes.steps * sum(fields[name].row_bytes for name in names), "bytes")
    for group in source.read_groups(names):
        size = sum(fields[name].row_bytes for name in group)
        for start, stop in blocks(0, episodes.steps, size):
            for name, values in source.read(group, start, stop).items():
                low, high, report = values.min(), values.max(), reports[name]
                if not (np.isfinite(low) and np.isfinite(high)):
                    non_finite.check(name, values, start, episodes)
                    if not (values := values[np.isfinite(values)]).size:
                        continue
                    low, high = values.min(), values.max()
                report.min = float(low) if report.min is None else min(report.min, float(low))
                report.max = float(high) if report.max is None else max(report.max, float(high))
            progress.advance((stop - start) * size)
    for name in names:
        if name in episodes.finals and f"next_{name}" not in fields:
            owners = np.flatnonzero(episodes.finals[name])
            for start, stop in blocks(0, len(owners), fields[name].row_bytes):
                non_finite.check_final(
                    name, source.read_final(name, owners[start:stop]), owners[start:stop], episodes
                )
    return non_finite
