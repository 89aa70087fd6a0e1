"""The commands."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from epistore.cli.console import console, print_json, printing, reporting, say
from epistore.cli.help import Command, Commands
from epistore.cli.options import FITTING, RUNNING, Config, Debug, Json, SaveConfig, Workers, recipe_flags
from epistore.cli.progress import shown_progress
from epistore.jobs.executors.allocator import keep_freed_memory
from epistore.schemas import interrupts
from epistore.schemas.errors import UsageError
from epistore.schemas.version import __version__

app = typer.Typer(
    help="Turn recorded episodes into one Zarr store that is ready to train on.",
    cls=Commands,
    invoke_without_command=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="A store, or files, folders or globs.")]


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


@app.command(cls=Command)
@recipe_flags(first=RUNNING)
def convert(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SRC...", help="Files, folders or globs.", show_default=False),
    ] = None,
    *,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STORE", help="The store to write.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a store, once the new one is whole.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a conversion that was stopped.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its size; write nothing.")
    ] = False,
    config: Config = None,
    save_config: SaveConfig = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
    options: dict[str, Any],
) -> None:
    """Convert recordings into a store. The format is detected."""
    with reporting(as_json, debug):
        from epistore.jobs.convert import run as job

        with shown_progress() as progress:
            report = job.convert(
                sources or [],
                output,
                config=config,
                save_config=save_config,
                workers=workers,
                overwrite=overwrite,
                resume=resume,
                dry_run=dry_run,
                progress=progress,
                **options,
            )
        _show(report, as_json)
        if save_config is not None:
            say(f"Wrote {save_config}.")


@app.command(cls=Command)
def append(
    store: Annotated[str, typer.Argument(metavar="STORE", help="The store to add to.")],
    sources: Annotated[list[str], typer.Argument(metavar="SRC...", help="Files, folders, globs or stores.")],
    *,
    keep_stats: Annotated[
        bool, typer.Option("--keep-stats", help="Leave the default statistics as they are.")
    ] = False,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Go on without bad files or episodes.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an append that was stopped.")] = False,
    scratch: Annotated[
        str | None, typer.Option(metavar="DIR", help="For downloads and parsed files.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Add new recordings to a store, by its own recipe."""
    with reporting(as_json, debug):
        from epistore.jobs.append import run as job

        with shown_progress() as progress:
            report = job.append(
                store,
                sources,
                keep_stats=keep_stats,
                skip_bad=skip_bad,
                resume=resume,
                workers=workers,
                scratch=scratch,
                progress=progress,
            )
        _show(report, as_json)


@app.command(cls=Command)
@recipe_flags(without=("Storing",))
def inspect(
    paths: Paths,
    *,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 on any finding.")] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Accept a kind of finding. Repeatable.")
    ] = None,
    episode: Annotated[
        int | None, typer.Option(metavar="N", help="Plot this episode, or print its messages.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as one page.")] = None,
    all_frames: Annotated[
        bool, typer.Option("--all-frames", help="Check every frame, however many.")
    ] = False,
    config: Config = None,
    save_config: SaveConfig = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
    options: dict[str, Any],
) -> None:
    """Tell what is in a store or a source, and what is wrong with it."""
    with reporting(as_json, debug):
        from epistore.jobs.inspect import run as job

        with shown_progress() as progress:
            report = job.inspect(
                paths,
                ignore=ignore or (),
                episode=episode,
                html=html,
                all_frames=all_frames,
                config=config,
                save_config=save_config,
                workers=workers,
                progress=progress,
                **options,
            )
        _show(report, as_json)
        if save_config is not None:
            say(f"Wrote {save_config}.")
        if html is not None:
            say(f"Wrote {html}.")
        if strict and not report.is_clean:
            raise typer.Exit(1)


@app.command("fit-norm", cls=Command)
@recipe_flags(without=("Storing", "Windows", "Conversations"), first=FITTING)
def fit_norm(
    paths: Paths,
    *,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="A file or folder. Default: stdout.")
    ] = None,
    config: Config = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
    options: dict[str, Any],
) -> None:
    """Fit exact statistics on stores or sources, in the form that a trainer reads."""
    with reporting(as_json, debug):
        from epistore.cli.printing.fitted import show_each, show_fitted
        from epistore.jobs import fit_each
        from epistore.jobs import fit_norm as job

        prints = as_json or (output is None and "save" not in options)
        asked = options.get("trainer", "native"), options.get("convention"), options.get("save")
        if options.pop("each", False) or (config is None and fit_each.is_mixture(paths, options)):
            with shown_progress() as progress:
                each = fit_each.fit_each(
                    paths, output, config=config, workers=workers, progress=progress, **options
                )
            if prints:
                print_json(each.document)
            show_each(each, *asked)
            return
        with shown_progress() as progress:
            fitted = job.fit_norm(paths, output, config=config, workers=workers, progress=progress, **options)
        if prints:
            print_json(fitted.by_file())
        show_fitted(fitted, *asked)


@app.command(cls=Command)
def verify(
    store: Annotated[str, typer.Argument(metavar="STORE", help="The store to check.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    *,
    against: Annotated[
        list[str] | None, typer.Option(metavar="SRC...", help="Compare every value with these sources.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Check every checksum and invariant of a store."""
    with reporting(as_json, debug):
        from epistore.jobs.verify import run as job

        if more and not against:
            raise UsageError("verify takes one store.", "Name its sources after --against.")
        with shown_progress() as progress:
            report = job.verify(store, [*(against or ()), *(more or ())], workers=workers, progress=progress)
        _show(report, as_json)
        raise typer.Exit(0 if report.ok else 1)


@app.command(cls=Command)
@recipe_flags(
    without=("Storing", "Windows", "Conversations", "Gamepad logs", "Step logs (pickle, JSON, npz, D4RL)")
)
def export(
    paths: Paths,
    *,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="diffusion-policy, robomimic, lerobot, minari or d4rl.")
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="The file or folder to write.")
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier one of that format.")
    ] = False,
    fps: Annotated[
        float | None, typer.Option(metavar="N", help="LeRobot's frame rate. Default: the source's.")
    ] = None,
    config: Config = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
    options: dict[str, Any],
) -> None:
    """Write a store in another project's format."""
    with reporting(as_json, debug):
        from epistore.jobs import export as job

        with shown_progress() as progress:
            report = job.export(
                paths,
                output,
                to=to,
                overwrite=overwrite,
                fps=fps,
                config=config,
                workers=workers,
                progress=progress,
                **options,
            )
        _show(report, as_json)


@app.command(cls=Command)
def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where to write. Default: epistore-demo.")
    ] = Path("epistore-demo"),
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Generate small datasets, convert them and inspect them."""
    with reporting(as_json, debug):
        from epistore.jobs.demo.run import run_demo

        if as_json:
            steps = [{"command": step.command, "report": step.report.to_json()} for step in run_demo(folder)]
            print_json({"steps": steps})
            return
        from epistore.cli.printing.demo import show_demo

        with printing():
            show_demo(console(), run_demo(folder))


def _show(report: Any, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        from epistore.cli.printing.reports import show_report

        with printing():
            show_report(console(), report)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no job uses BLAS, and its threads slow the start
    interrupts.stop_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_freed_memory()
    app(prog_name="epistore")
