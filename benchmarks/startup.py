"""How long --help takes."""

import subprocess
import sys
from functools import partial

from benchmarks.measure import Result, command, seconds


def run(folder):
    bare = partial(subprocess.run, [sys.executable, "-c", "import typer, rich.console"], check=True)
    floor, *ours = seconds(bare, partial(command, "--help"), partial(command, "convert", "--help"), rounds=15)
    for name, taken in zip(("--help", "convert --help"), ours, strict=True):
        figures = f"{taken * 1000:.0f} against {floor * 1000:.0f} ms"
        yield Result(f"{name} against importing Typer and Rich", figures, taken / floor, 3, at_most=True)
