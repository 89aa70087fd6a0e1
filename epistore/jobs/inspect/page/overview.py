"""What the page says of the whole dataset: the report, and the table of scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epistore.jobs.inspect.checks.spread import BINS, Spread
from epistore.jobs.inspect.episode_view import dimension_label
from epistore.jobs.inspect.examine import Examined
from epistore.jobs.inspect.page.texts import shown
from epistore.schemas.episodes import Episodes, strided
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding
from epistore.schemas.reports import Report
from epistore.schemas.stats import json_numbers
from epistore.schemas.wording import byte_size, counted

_DIMENSIONS, _FIELDS, _LINES, _FINDINGS = 64, 24, 200, 2000  # the most that are shown of each
_CHARACTERS, _CELL_CHARACTERS = 4000, 200


def summary(examined: Examined, rows: Sequence[int] | None = None) -> dict[str, Any]:
    """The report and the scores, as JSON values.

    Args:
        examined: The dataset.
        rows: The positions of the table's episodes; by default all. The page knows an episode by its row.
    """
    report, episodes = examined.report, examined.source.episodes
    rows = range(len(episodes)) if rows is None else rows
    histograms = [_histogram(f"Lengths in {report.nouns.step}s", episodes.lengths)]
    if len(returns := examined.returns[np.isfinite(examined.returns)]):
        histograms.append(_histogram("Returns", returns))
    skipped = [f"Skipped {own.place}: {own.reason}" for own in report.skipped[:_FIELDS]]
    content = {
        "title": report.path,
        "facts": _facts(report, len(rows)),
        "nouns": report.nouns,
        "buttons": list(report.gamepad.buttons) if report.gamepad else None,
        "notes": report.notes[:_FIELDS] + skipped,
        "findings": _listed_findings(report, episodes, rows),
        "found": len(examined.findings),
        "severities": {finding.kind: finding.severity for finding in examined.findings},
        "fields": [
            [name, field.dtype, " × ".join(map(str, field.shape)) or "scalar", field.min, field.max]
            for name, field in list(report.fields.items())[:_LINES]
        ],
        "overview": histograms,
        "distributions": [_distribution(spread) for spread in examined.spreads[:_FIELDS]],
    }
    return {**shown(content, _CHARACTERS), "scores": _scores(examined, rows)}


def placed(finding: Finding, episodes: Episodes, position: int | None) -> dict[str, Any]:
    """A finding whose step counts those that the page shows, which flags may have cut or resampled."""
    step = finding.step
    if position is None or step is None:
        step = None
    elif episodes.first_steps is not None and episodes.strides is not None:
        offsets = strided(np.arange(episodes.lengths[position]), episodes.strides[position])
        step = int(offsets.searchsorted(step - episodes.first_steps[position]))
    return {"kind": finding.kind, "severity": finding.severity, "message": finding.message, "step": step}


def _facts(report: Report, rows: int) -> list[str]:
    facts = [
        report.format,
        report.nouns.amount(report.episodes, report.items),
        counted(report.steps, report.nouns.step),
        byte_size(report.bytes),
    ]
    if rows < report.episodes:
        facts.append(f"the table has {rows:,}, flagged ones first")
    return facts + [f"{name} {count:,}" for name, count in list(report.splits.items())[:_FIELDS]]


def _listed_findings(report: Report, episodes: Episodes, rows: Sequence[int]) -> list[dict[str, Any]]:
    row_of: dict[int | None, int] = {
        number: row for row, number in enumerate(episodes.numbers[rows].tolist())
    }
    listed = []
    for finding in (report.findings + report.hints)[:_FINDINGS]:
        row = row_of.get(finding.episode)
        position = None if row is None else rows[row]
        listed.append(placed(finding, episodes, position) | {"position": row, "remedy": finding.remedy})
    return listed


def _scores(examined: Examined, rows: Sequence[int]) -> dict[str, list[Any]]:
    columns = {name: [cells[row] for row in rows] for name, cells in examined.scores.columns().items()}
    columns["findings"] = [" ".join(kinds) or None for kinds in columns["findings"]]
    columns["success"] = [None if verdict is None else int(verdict) for verdict in columns["success"]]
    for name in ("name", "task", "split"):
        texts = {text: shown(text, _CELL_CHARACTERS) for text in set(columns[name])}
        columns[name] = [texts[text] for text in columns[name]]
    return columns


def _histogram(title: str, values: Array) -> dict[str, Any]:
    low, high = float(values.min()), float(values.max())
    shares = (values / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halves cannot overflow
    bins = np.minimum(shares * BINS, BINS - 1).astype(int)
    return {"label": title, "min": low, "max": high, "counts": np.bincount(bins, minlength=BINS).tolist()}


def _distribution(spread: Spread) -> dict[str, Any]:
    field = spread.field
    lows, highs = json_numbers(spread.stats.min), json_numbers(spread.stats.max)
    dimensions = [
        {"label": dimension_label(field, n), "min": lows[n], "max": highs[n], "counts": counts}
        for n, counts in enumerate(spread.counts[:_DIMENSIONS].tolist())
    ]
    return {"field": field.name, "width": field.width, "dimensions": dimensions}
