"""What the demo shows: a table of all that it converted, and what to try next."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.table import Column

from epistore.cli.printing.tables import numbers, table
from epistore.jobs.demo.run import RAW, Step
from epistore.schemas.reports import ConvertReport
from epistore.schemas.wording import byte_size, printable


def show_demo(out: Console, folder: Path, steps: Iterable[Step]) -> None:
    converted = table("Recording", Column("Format"), *numbers("Episodes", "Steps", "Store"))
    for _, source, report in steps:
        if isinstance(report, ConvertReport):
            counts = f"{report.episodes:,}", f"{report.steps:,}", byte_size(report.bytes)
            converted.add_row(source.name, report.format, *counts)
    out.print(f"Wrote these recordings to {printable(str(folder))}, each with its store beside it:\n")
    out.print(converted)

    store, raw = str(folder / "reach.zarr"), str(folder / RAW)
    suggestions = {
        "See what a store holds": ["inspect", store],
        "Get a report with frames and curves": ["inspect", store, "--html", str(folder / "reach.html")],
        "Find faults, as docs/tutorial.md does": ["inspect", raw, "--map", "joystick=action"],
    }
    out.print("\nTry next:")
    for purpose, words in suggestions.items():
        out.print(f"# {purpose}", style="dim")
        out.print(printable(shlex.join(["epistore", *words])), style="bold green", soft_wrap=True)
