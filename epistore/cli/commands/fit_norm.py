"""`epistore fit-norm`."""

from typing import Annotated, Any

import typer

from epistore.cli.console import print_json, reporting
from epistore.cli.options import FITTING, Config, Debug, Json, Paths, Workers, recipe_flags
from epistore.cli.progress import shown_progress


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
