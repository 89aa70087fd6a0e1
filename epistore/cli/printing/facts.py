"""The labelled lines that end a report: its facts, notes and findings."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from epistore.schemas.findings import Finding
from epistore.schemas.limits import MAX_FINDINGS
from epistore.schemas.reports import (
    ConvertReport,
    ExportReport,
    Report,
)
from epistore.schemas.wording import listing, printable

_MOST_LINES = 5
_SAID_ONCE = ("too_short",)  # kinds whose findings all say the same


def show_facts(out: Console, report: Report | ExportReport, facts: list[tuple[str, str]]) -> None:
    rows = [(label, text, "bold") for label, text in facts if text]
    if report.left_out:
        rows.append(("Left out", listing(report.left_out, 20), "bold"))
    rows += [("Note", note, "bold") for note in first_lines(report.notes, 12)]
    skipped = [f"{' '.join(filter(None, [s.file, s.episode]))}: {s.reason}" for s in report.skipped]
    rows += [("Skipped", line, "bold yellow") for line in first_lines(skipped, _MOST_LINES)]
    kinds = _by_kind(report.findings)
    for findings in kinds:
        # A conversion goes on whatever it finds, so there every finding is a warning.
        error = findings[0].severity == "error" and not isinstance(report, ConvertReport)
        label, style = ("Error", "bold red") if error else ("Warning", "bold yellow")
        most = 1 if findings[0].kind in _SAID_ONCE else max(1, _MOST_LINES // len(kinds))
        rows.append((label, _group(findings, most), style))
    if ignored := getattr(report, "ignored", None):
        rows.append(("Ignored", ", ".join(f"{kind} {count:,}" for kind, count in ignored.items()), "bold"))
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text, style in rows:
        grid.add_row(Text(label, style), printable(text))
    for line in out.render_lines(grid, pad=False):
        text_line = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text_line.rstrip()
        out.print(text_line)


def _group(findings: list[Finding], most: int) -> str:
    """The first findings of one kind, and where the rest are."""
    text, rest = " ".join([f"[{findings[0].kind}]", *(f.message for f in findings[:most])]), findings[most:]
    episodes = list(dict.fromkeys(f.episode for f in rest if f.episode is not None))
    places = listing(dict.fromkeys(f.field for f in rest if f.field), 2) * any(f.field for f in rest)
    places = "; ".join(
        filter(None, [places, f"episode{'s' * (len(episodes) > 1)} {listing(episodes, 4)}" * bool(episodes)])
    )
    more = "Over " * (len(findings) > MAX_FINDINGS) + f"{len(rest) - (len(findings) > MAX_FINDINGS):,} more"
    return f"{text} {more}: {places or 'see --json'}." if rest else text


def _by_kind(findings: Iterable[Finding]) -> list[list[Finding]]:
    kinds: dict[str, list[Finding]] = {}
    for finding in findings:
        kinds.setdefault(finding.kind, []).append(finding)
    return list(kinds.values())


def first_lines(lines: list[str], most: int) -> list[str]:
    return (
        lines if len(lines) <= most + 1 else [*lines[:most], f"And {len(lines) - most:,} more: see --json."]
    )
