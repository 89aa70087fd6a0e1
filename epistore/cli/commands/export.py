"""`epistore export`."""

from typing import Annotated, Any

import typer

from epistore.cli.console import reporting, show
from epistore.cli.options import Config, Debug, Json, Paths, Workers, recipe_flags
from epistore.cli.progress import shown_progress
from epistore.schemas.options.logs import CuttingOptions


@recipe_flags(without=("Storing", "Windows", "Gamepad logs", CuttingOptions.title))
def export(
    paths: Paths,
    *,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="diffusion-policy, robomimic, lerobot, minari, d4rl or hf.")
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
        show(report, as_json)
