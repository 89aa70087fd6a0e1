"""`epistore append`."""

from typing import Annotated

import typer

from epistore.cli.console import reporting, show
from epistore.cli.options import Debug, Json, Workers
from epistore.cli.progress import shown_progress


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
        show(report, as_json)
