"""`epistore inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from epistore.cli.console import reporting, say, show
from epistore.cli.options import (
    Config,
    Debug,
    Json,
    Paths,
    SaveConfig,
    Workers,
    recipe_flags,
)
from epistore.cli.progress import shown_progress


@recipe_flags(without=("Storing",))
def inspect(
    paths: Paths,
    *,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 1 on any finding but a hint.")
    ] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Exit with status 1 on a kind, or on KIND:FIELD. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Accept a kind of finding, or KIND:FIELD. Repeatable."),
    ] = None,
    episode: Annotated[
        int | None, typer.Option(metavar="N", help="Plot this episode, or print its messages.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as one page.")] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each episode's scores, as .csv or .parquet.")
    ] = None,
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
        from epistore.jobs.inspect.judge import Judge
        from epistore.schemas.findings import by_kind

        with shown_progress() as progress:
            report = job.inspect(
                paths,
                ignore=ignore or (),
                episode=episode,
                html=html,
                table=table,
                fail_on=fail_on or (),
                all_frames=all_frames,
                config=config,
                save_config=save_config,
                workers=workers,
                progress=progress,
                **options,
            )
        show(report, as_json)
        for written in (save_config, html, table):
            if written is not None:
                say(f"Wrote {written}.")
        failures = Judge.of(strict, ignore=ignore or ()).failures(report)
        if failures:
            kinds = ",".join(by_kind(failures))
            say(
                f"--strict refuses these findings. Mend the data, or add --ignore {kinds}.",
                "Failed",
                "bold red",
            )
        if failures or report.failed:
            raise typer.Exit(1)
