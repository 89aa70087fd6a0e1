"""How long --help takes."""

import subprocess
import sys
from functools import partial

from benchmarks.measure import Result, command, seconds


def run(folder):
    bare = partial(subprocess.run, [sys.executable, "-c", "import typer, rich.console"], check=True)
    floor, *ours = seconds(bare, partial(command, "--help"), partial(command, "convert", "--help"), rounds=15)
    figures = f"{ours[0] * 1000:.0f} against {floor * 1000:.0f} ms"
    yield Result("--help against importing Typer and Rich", figures, ours[0] / floor, 3, at_most=True)
    yield f"convert --help, where Rich lays out every flag: {ours[1] * 1000:.0f} ms, {ours[1] / floor:.2f}x"
