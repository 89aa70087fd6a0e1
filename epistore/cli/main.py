"""The program, and its list of commands."""

import io
import os
import sys
from typing import Annotated

import typer

from epistore.cli.commands import append, convert, demo, diff, export, fit_norm, inspect, run, verify, view
from epistore.cli.help import Command, Commands
from epistore.jobs.executors.allocator import keep_freed_memory, skip_last_collection
from epistore.schemas.failures import interrupts
from epistore.schemas.version import __version__

_FIRST_STEPS = """\
epistore inspect demos.hdf5
epistore convert demos.hdf5 -o demos.zarr
epistore fit-norm demos.zarr -o stats.json
epistore COMMAND --help"""

app = typer.Typer(
    help="Turn recorded episodes into one Zarr store that is ready to train on.",
    epilog=_FIRST_STEPS,
    cls=Commands,
    invoke_without_command=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"epistore {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(2)


app.command("convert", cls=Command, epilog=convert.EXAMPLES)(convert.convert)
app.command("append", cls=Command)(append.append)
app.command("inspect", cls=Command)(inspect.inspect)
app.command("view", cls=Command)(view.view)
app.command("fit-norm", cls=Command)(fit_norm.fit_norm)
app.command("verify", cls=Command)(verify.verify)
app.command("diff", cls=Command)(diff.diff)
app.command("export", cls=Command)(export.export)
app.command("run", cls=Command)(run.run)
app.command("demo", cls=Command)(demo.demo)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no job uses BLAS, and its threads slow the start
    interrupts.stop_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_freed_memory()
    skip_last_collection()
    app(prog_name="epistore")
