"""What `run` prints: a few lines as each dataset ends, and then a table of all."""

from collections import Counter

from rich.console import Console
from rich.table import Column
from rich.text import Text

from epistore.cli.console import say
from epistore.cli.printing.tables import numbers, table
from epistore.schemas.findings import by_kind
from epistore.schemas.run_reports import DatasetResult, RunReport
from epistore.schemas.wording import counted, listing, printable


def say_result(result: DatasetResult) -> None:
    lines = [f"{_words(result.outcome)}."]
    if result.outcome == "rebuilt":
        lines = [" ".join([*lines, *result.reasons])]
    if result.outcome != "rejected":  # or else the error lists them
        lines += [f"  [{kind}] {own[0].message}" for kind, own in by_kind(result.findings).items()]
    for export in result.stats:
        if export.outcome == "written":
            lines.append(f"  Wrote {listing(export.files)}.")
            lines += [f"  {warning}" for warning in export.warnings]
    say("\n".join(map(printable, lines)), printable(result.name), "bold")
    if result.error is not None:
        say(result.error, "Error", "bold red")


def show_run(out: Console, report: RunReport) -> None:
    counts = numbers("Episodes", "Steps", "Findings")
    grid = table("Dataset", Column("Store", no_wrap=True), *counts, Column("Statistics"), *numbers("Time"))
    for result in report.datasets:
        has_store = result.outcome not in ("rejected", "failed")
        grid.add_row(
            printable(result.name),
            Text(_words(result.outcome), "green" if has_store else "bold red"),
            *_counts(result),
            Text("failed", "bold red") if has_store and not result.ok else _statistics(result),
            f"{result.seconds:.1f} s",
        )
    out.print(grid)
    failed = [result.name for result in report.datasets if not result.ok]
    total = counted(len(report.datasets), "dataset")
    if failed:
        out.print(Text(printable(f"{len(failed)} of {total} failed: {listing(failed)}."), "bold red"))
    else:
        out.print(Text(f"{total} up to date in {report.seconds:.1f} s.", "bold green"))


def _counts(result: DatasetResult) -> list[str]:
    """The episodes, steps and findings."""
    if result.episodes is None or result.steps is None:
        return ["", "", ""]
    findings = f"{len(result.findings):,}" if result.checked or result.findings else "not checked"
    return [f"{result.episodes:,}", f"{result.steps:,}", findings]


def _statistics(result: DatasetResult) -> str:
    outcomes = Counter(export.outcome for export in result.stats)
    return ", ".join(f"{count} {_words(outcome)}" for outcome, count in outcomes.items())


def _words(outcome: str) -> str:
    return outcome.replace("_", " ")
