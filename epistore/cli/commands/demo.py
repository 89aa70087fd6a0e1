"""`epistore demo`."""

from pathlib import Path
from typing import Annotated

import typer

from epistore.cli.console import console, print_json, printing, reporting
from epistore.cli.options import (
    Debug,
    Json,
)


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where to write. Default: epistore-demo.")
    ] = Path("epistore-demo"),
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Generate a small recording in each format, and convert it."""
    with reporting(as_json, debug):
        from epistore.jobs.demo.run import run_demo

        if as_json:
            steps = [{"command": step.command, "report": step.report.to_json()} for step in run_demo(folder)]
            print_json({"steps": steps})
            return
        from epistore.cli.printing.demo import show_demo

        with printing():
            show_demo(console(), folder, run_demo(folder))
