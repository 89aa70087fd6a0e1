"""`epistore convert`."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from epistore.cli.console import print_error_json, reporting, say, show
from epistore.cli.options import RUNNING, Config, Debug, Json, SaveConfig, Workers, recipe_flags
from epistore.cli.progress import shown_progress

EXAMPLES = """\
epistore convert demos.hdf5 -o demos.zarr
epistore convert day_*/ -o all.zarr --resize 224x224 --val-ratio 0.1
epistore convert chats.jsonl -o chats.zarr --tokenizer Qwen/Qwen3-0.6B"""
_CHECKING = "Checking before writing"


@recipe_flags(first=RUNNING)
def convert(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SRC...",
            help="Files, folders, globs, stores or URLs (hf://, s3://, gs://).",
            show_default=False,
        ),
    ] = None,
    *,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STORE", help="The store to write.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a store, once the new one is whole.")
    ] = False,
    if_changed: Annotated[
        bool, typer.Option("--if-changed", help="Build, rebuild or do nothing, as needed.")
    ] = False,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Write nothing if inspect would find a fault.", rich_help_panel=_CHECKING
        ),
    ] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Write nothing on this kind of finding. Repeatable.",
            rich_help_panel=_CHECKING,
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Accept a kind of finding, or KIND:FIELD. Repeatable.",
            rich_help_panel=_CHECKING,
        ),
    ] = None,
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

        with _reporting_rejection(as_json), shown_progress() as progress:
            report = job.convert(
                sources or [],
                output,
                config=config,
                save_config=save_config,
                workers=workers,
                overwrite=overwrite,
                if_changed=if_changed,
                strict=strict,
                fail_on=fail_on or (),
                ignore=ignore or (),
                resume=resume,
                dry_run=dry_run,
                progress=progress,
                **options,
            )
        show(report, as_json)
        if save_config is not None:
            say(f"Wrote {save_config}.")


@contextlib.contextmanager
def _reporting_rejection(as_json: bool) -> Iterator[None]:
    """The JSON of a conversion that findings have stopped has the report beside the error."""
    import msgspec

    from epistore.jobs.convert.gate import Rejected

    try:
        yield
    except Rejected as error:
        say(error.explanation, "Error", "bold red")
        if as_json:
            failures = msgspec.to_builtins(error.failures)
            print_error_json(error, error.report.to_json() | {"failures": failures})
        raise typer.Exit(1) from None
