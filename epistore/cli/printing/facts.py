"""The labelled lines that end a report: its facts, notes and findings."""

import itertools

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from epistore.schemas.findings import Finding, by_kind, shortened
from epistore.schemas.limits import MAX_FINDINGS
from epistore.schemas.reports import ConvertReport, ExportReport, Report
from epistore.schemas.wording import listing, plural, printable

Fact = tuple[str, str]  # a label and its text

_MOST_LINES = 5
_MOST_CHARACTERS = 300
_SAID_ONCE = ("too_short",)  # kinds whose findings all say the same
_STYLES = {
    "Skipped": "bold yellow",
    "Warning": "bold yellow",
    "Error": "bold red",
    "Failed": "bold red",
    "Hint": "bold cyan",
}


def remarks(report: Report | ExportReport) -> list[Fact]:
    """What was left out, noted, skipped and found."""
    facts = [("Left out", _few_lines_of(report.left_out))]
    facts += [("Note", note) for note in first_lines(report.notes, 20)]
    skipped = [f"{entry.place}: {entry.reason}" for entry in report.skipped]
    facts += [("Skipped", line) for line in first_lines(skipped, _MOST_LINES)]
    # A conversion goes on whatever it finds, so there every finding is a warning.
    return facts + finding_facts(report.findings, only_warn=isinstance(report, ConvertReport))


def finding_facts(findings: list[Finding], only_warn: bool = False) -> list[Fact]:
    """The first findings of each kind, then a count of the rest and the remedy."""
    kinds = by_kind(dict.fromkeys(findings))  # several files may say the same
    facts = []
    for kind, own in kinds.items():
        shown = 1 if kind in _SAID_ONCE else max(1, _MOST_LINES // len(kinds))
        paragraphs = [finding.message for finding in own[:shown]]
        if own[0].episode is not None or own[0].field is not None:  # one fault, in several places
            paragraphs = [" ".join(paragraphs)]
        if len(own) > shown:
            paragraphs[-1] += f" {_the_rest(own, shown)}"
        for remedy in dict.fromkeys(finding.remedy for finding in own if finding.remedy):
            paragraphs[-1] += f" {remedy}"
        label = "Warning" if only_warn else own[0].severity.capitalize()
        facts += [(label, f"[{kind}] {paragraph}") for paragraph in paragraphs]
    return facts


def hint_facts(hints: list[Finding]) -> list[Fact]:
    """The first hint of each kind, and then one piece of advice for all."""
    facts = []
    for kind, own in by_kind(hints).items():
        rest = f" {_the_rest(own, 1)}" if len(own) > 1 else ""
        facts.append(("Hint", f"[{kind}] {own[0].message}{rest}"))
    if facts:
        facts.append(("", "Look at these with `epistore view`. --drop-findings KIND leaves them out."))
    return facts


def episode_facts(findings: list[Finding]) -> list[Fact]:
    """What was found in one episode, with each of its hints in full."""
    hints = [finding for finding in findings if finding.severity == "hint"]
    others = [finding for finding in findings if finding.severity != "hint"]
    return finding_facts(shortened(others)) + [("Hint", f"[{own.kind}] {own.message}") for own in hints]


def rule_facts(report: Report) -> list[Fact]:
    """How many findings each rule of `--ignore` and `--fail-on` covered."""
    by_label = {"Ignored": report.ignored, "Failed": report.failed}
    return [
        (label, ", ".join(f"{rule} {count:,}" for rule, count in counts.items()))
        for label, counts in by_label.items()
    ]


def _few_lines_of(names: list[str]) -> str:
    """Up to 20 names, or fewer if they are long, as the topics of a bag can be."""
    widths = itertools.accumulate(len(name) + len(", ") for name in names[:20])
    fitting = sum(width <= _MOST_CHARACTERS for width in widths)
    return listing(names, max(1, fitting), empty="")


def _the_rest(findings: list[Finding], shown: int) -> str:
    return f"{_count_of_rest(len(findings), shown)} more: {_places(findings[shown:])}."


def _count_of_rest(total: int, shown: int) -> str:
    if total > MAX_FINDINGS:  # the list was cut short, and its last entry only says so
        return f"Over {total - shown - 1:,}"
    return f"{total - shown:,}"


def _places(findings: list[Finding]) -> str:
    """Such as `episodes 3, 8, in action, reward`."""
    fields = dict.fromkeys(finding.field for finding in findings if finding.field)
    episodes = dict.fromkeys(finding.episode for finding in findings if finding.episode is not None)
    parts = []
    if episodes:
        parts.append(f"{plural(len(episodes), 'episode')} {listing(episodes, 4)}")
    if fields:
        parts.append(listing(fields, 2))
    return ", in ".join(parts) or "see --json"


def show_facts(out: Console, facts: list[Fact]) -> None:
    """Prints the facts that have a text, in two columns."""
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in facts:
        if text:
            grid.add_row(Text(label, _STYLES.get(label, "bold")), printable(text))
    # Line by line, because Rich would fill each line of a table with spaces.
    for segments in out.render_lines(grid, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line)


def first_lines(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"And {len(lines) - most:,} more: see --json."]
