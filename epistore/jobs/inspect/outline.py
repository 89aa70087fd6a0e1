"""What a source holds, as far as its tables tell without reading a row."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from epistore.jobs.convert.commit import shared_metadata
from epistore.jobs.convert.labels import label_numbers, similar_labels
from epistore.jobs.convert.reporting.estimate import store_sizes
from epistore.jobs.domains import domain_of
from epistore.prep.sampling.windows import window_counts
from epistore.schemas.episodes import ENDINGS, GAME, Episodes
from epistore.schemas.fields import Field, Ints
from epistore.schemas.findings import Finding, capped
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import Bin, FieldReport, Lengths, Report, WindowReport
from epistore.schemas.source import Source
from epistore.schemas.wording import counted
from epistore.store.reader import Store

_BINS = 8


def describe(source: Source, fields: dict[str, Field], recipe: Recipe) -> dict[str, Any]:
    """The parts of a `Report` that are the same for every command."""
    episodes, account = source.episodes, source.account
    domain = domain_of(source)
    has_windows = recipe.windows and domain.has_windows
    counts = window_counts(episodes.lengths, recipe.window_spec)
    short = np.flatnonzero(counts == 0)
    horizons = recipe.pred_horizon, recipe.obs_horizon, recipe.action_horizon
    endings = np.bincount(episodes.endings, minlength=len(ENDINGS)).tolist()
    findings = account.findings + similar_labels(source) + domain.findings(source, recipe)
    if has_windows:
        findings += _too_short(episodes, short, recipe)
    return {
        "episodes": len(episodes),
        "steps": episodes.steps,
        "fields": {name: _field(f, episodes.steps, name in episodes.finals) for name, f in fields.items()},
        "episode_fields": {
            name: _field(f, len(episodes), False) for name, f in source.episode_fields.items()
        },
        "splits": {name: len(members) for name, members in episodes.splits.items()},
        "lengths": _lengths(episodes.lengths),
        "endings": {name: count for name, count in zip(ENDINGS, endings, strict=True) if count},
        "tasks": dict(Counter(task for task in episodes.tasks if task is not None).most_common()),
        "windows": WindowReport(int(counts.sum()), *horizons, len(short)) if has_windows else None,
        "nouns": domain.nouns,
        "items": domain.items(source),
        "metadata": shared_metadata(source.origins),
        "game_mapping": label_numbers(source, recipe).get(GAME, {}),
        "sources": list(source.origins),
        "notes": list(account.notes),
        "left_out": sorted(account.left_out),
        "skipped": list(account.skipped),
        "findings": findings,
    }


def describe_store(store: Store) -> Report:
    manifest, (size, files, by_field) = store.manifest, store_sizes(store)
    parts = describe(store, dict(store.fields), manifest.recipe)
    parts |= {"notes": manifest.notes, "left_out": manifest.left_out, "skipped": manifest.skipped}
    parts["findings"] = manifest.findings + parts["findings"]
    for name, field in parts["fields"].items():
        field.encoding, field.stored_bytes = manifest.encodings.get(name, "differences"), by_field[name]
    parts |= {"path": str(store.path), "format": "epistore", "bytes": size, "files": files}
    return Report(**parts, obs_keys=manifest.obs_keys, stats=store.stats_names)


def _field(field: Field, rows: int, final: bool) -> FieldReport:
    return FieldReport(
        dtype=field.dtype,
        shape=field.shape,
        role=field.role,
        kind=field.kind,
        bytes=0 if field.kind == "text" else rows * field.row_bytes,
        columns=field.columns,
        source_name=field.source_name,
        final=final,
    )


def _lengths(lengths: Ints) -> Lengths:
    low, high = int(lengths.min()), int(lengths.max())
    width = -(-(high - low + 1) // _BINS)
    counts = np.bincount((lengths - low) // width).tolist()
    bins = [Bin(low + i * width, min(high, low + (i + 1) * width - 1), n) for i, n in enumerate(counts)]
    return Lengths(low, float(np.median(lengths)), float(lengths.mean()), high, bins)


def _too_short(episodes: Episodes, short: Ints, recipe: Recipe) -> list[Finding]:
    need = f"and gives no window: these horizons need {recipe.window_spec.min_steps}."
    places = (
        Finding.at("too_short", episodes, n, f"has {counted(int(episodes.lengths[n]), 'step')} {need}")
        for n in short.tolist()
    )
    findings = capped(places, len(short))
    if len(short) < len(episodes):
        return findings
    length = recipe.window_spec.length_for(int(episodes.lengths.min()))  # leaving them out would leave none
    remedy = f"With --pred-horizon {length}, every episode gives a window."
    return [replace(finding, remedy=remedy) for finding in findings]
