"""`epistore diff`."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from epistore.cli.console import reporting, show
from epistore.cli.options import Config, Debug, Json, Workers, recipe_flags
from epistore.cli.progress import shown_progress

_DIFFERENT, _FAILED = 1, 2


@recipe_flags(without=("Storing", "Windows"))
def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="A store, or a file, folder or quoted glob.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The one to compare it with.")],
    *,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="A field, label, attribute or metadata to pass over. Repeatable."),
    ] = None,
    as_is: Annotated[
        bool, typer.Option("--as-is", help="Read a source without the recipe of the store beside it.")
    ] = False,
    config: Config = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
    options: dict[str, Any],
) -> None:
    """Tell how two stores or sources differ."""
    with _errors_told_apart(), reporting(as_json, debug):
        from epistore.jobs.diff import run as job

        with shown_progress() as progress:
            report = job.diff(
                a,
                b,
                ignore=ignore or (),
                as_is=as_is,
                config=config,
                workers=workers,
                progress=progress,
                **options,
            )
        show(report, as_json)
    raise typer.Exit(0 if report.equal else _DIFFERENT)


@contextlib.contextmanager
def _errors_told_apart() -> Iterator[None]:
    """Bad data exits with 1 in other commands. Here that status means that the datasets differ."""
    try:
        yield
    except typer.Exit as stop:
        raise typer.Exit(max(stop.exit_code, _FAILED)) from None
