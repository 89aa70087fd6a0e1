"""`epistore verify`."""

from typing import Annotated

import typer

from epistore.cli.console import reporting, show
from epistore.cli.options import Debug, Json, Workers
from epistore.cli.progress import shown_progress
from epistore.schemas.errors import UsageError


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
        show(report, as_json)
        raise typer.Exit(0 if report.ok else 1)
