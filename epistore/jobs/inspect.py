"""`inspect`: what is in a store or a source, and what is wrong with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epistore.jobs import scan
from epistore.jobs.blocks import blocks
from epistore.jobs.describe import describe
from epistore.jobs.discover import PathArgument
from epistore.jobs.estimate import measure, stored_bytes
from epistore.jobs.gamepad import summarize
from epistore.jobs.nonfinite import NonFinite
from epistore.jobs.recipe_file import RecipeArgument, make_recipe
from epistore.schemas.progress import Progress
from epistore.schemas.reports import FieldReport, Report
from epistore.schemas.source import Source
from epistore.schemas.wording import listing
from epistore.store.reader import Store


def inspect(
    path: PathArgument | Sequence[PathArgument],
    *,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Describes a store, or sources as `convert` would understand them with the same `options`.

    Every number is read, to find ranges and NaN. Integer images and text are not.
    """
    recipe, progress = make_recipe(config, options), progress or Progress()
    with scan.opened(path, recipe, workers, progress) as (source, paths):
        store = source if isinstance(source, Store) else None
        parts = describe(source, dict(source.fields), store.manifest.recipe if store else recipe)
        parts["findings"] = (
            _read_values(source, parts["fields"], progress).findings(source.episodes) + parts["findings"]
        )
        size, files = map(sum, zip(*map(measure, paths), strict=True))
        report = Report(
            **parts,
            path=listing(paths, 2),
            format="epistore"
            if store
            else ", ".join(dict.fromkeys(origin.format for origin in source.origins)),
            bytes=size,
            files=files,
            obs_keys=store.manifest.obs_keys if store else scan.obs_keys(source, recipe),
            stats=store.stats_names if store else [],
        )
        report.gamepad = summarize(source, report.game_mapping)
        if store:
            manifest = store.manifest
            store.check_files()
            report.notes, report.left_out, report.skipped = (
                manifest.notes,
                manifest.left_out,
                manifest.skipped,
            )
            for name, field in report.fields.items():
                field.encoding = manifest.encodings.get(name, "differences")
                field.stored_bytes = stored_bytes(store.path, name)
        return report


def _read_values(source: Source, reports: dict[str, FieldReport], progress: Progress) -> NonFinite:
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
