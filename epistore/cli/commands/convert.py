"""`epistore convert`."""

from typing import Annotated, Any

import typer

from epistore.cli.console import reporting, say, show
from epistore.cli.options import RUNNING, Config, Debug, Json, SaveConfig, Workers, recipe_flags
from epistore.cli.progress import shown_progress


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
        show(report, as_json)
        if save_config is not None:
            say(f"Wrote {save_config}.")
