"""What the demo shows: one report, a table of all that it converted, and what to try next."""

import shlex
from collections.abc import Iterable

from rich.console import Console
from rich.table import Column

from epistore.cli.printing.reports import show_report
from epistore.cli.printing.tables import numbers, table
from epistore.jobs.demo.run import Step
from epistore.schemas.reports import ConvertReport
from epistore.schemas.wording import byte_size, printable


def show_demo(out: Console, steps: Iterable[Step]) -> None:
    conversions, inspections = [], []
    for step in steps:
        if isinstance(step.report, ConvertReport):
            conversions.append(step)
            continue
        inspections.append(step)
        if len(inspections) == 1:
            _command(out, conversions[0].command)
            _command(out, step.command)
            show_report(out, step.report)

    converted = table("Recording", Column("Format"), *numbers("Episodes", "Steps", "Store"))
    for _, source, report in conversions:
        counts = f"{report.episodes:,}", f"{report.steps:,}", byte_size(report.bytes)
        converted.add_row(source.name, report.format, *counts)
    out.print("\nThe same task was recorded in each format, and converted beside its recording:\n")
    out.print(converted)

    store = inspections[0].source
    out.print("\nTry next:")
    for words in (
        ["inspect", str(store), "--html", str(store.with_suffix(".html"))],
        ["fit-norm", str(store), "-o", str(store.with_name("stats.json"))],
        ["convert", "--help"],
    ):
        _command(out, shlex.join(["epistore", *words]))


def _command(out: Console, command: str) -> None:
    out.print(f"$ {printable(command)}", style="bold green", soft_wrap=True)
