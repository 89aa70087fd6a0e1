"""`inspect`: what is in a store or a source, and what is wrong with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from epistore.jobs.inputs.opening import Sources, find_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.jobs.inputs.saved_recipes import saving_recipe
from epistore.jobs.inspect.episode_view import position_of, view_episode
from epistore.jobs.inspect.examine import examine, open_to_examine
from epistore.jobs.inspect.judge import Judge
from epistore.jobs.inspect.table_file import check_table, write_table
from epistore.jobs.outputs import check_output, write_output
from epistore.schemas.failures import interrupts
from epistore.schemas.options.keywords import Keywords
from epistore.schemas.progress import Progress
from epistore.schemas.reports import Report
from epistore.schemas.windows import whole_number

_PLOT_POINTS = 40


@interrupts.watched()
def inspect(
    path: Sources,
    *,
    ignore: str | Sequence[str] = (),
    episode: int | None = None,
    html: str | Path | None = None,
    table: str | Path | None = None,
    fail_on: str | Sequence[str] = (),
    all_frames: bool = False,
    config: RecipeArgument = None,
    save_config: str | Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> Report:
    """Describes a store, or sources as `convert` would understand them, and finds what is wrong.

    Example:
        >>> for finding in epistore.inspect("reach.hdf5", ignore="constant").findings:
        ...     print(finding.kind, finding.message)

    Args:
        path: A store, or any sources that `convert` takes.
        ignore: Findings that are only counted, each as `KIND` or `KIND:FIELD`.
        episode: An episode whose curves or messages are added to the report.
        html: A file to write the report to, as a page.
        table: A `.csv` or `.parquet` file to write the scores to, with a row for each episode.
        fail_on: Findings or hints to count in the report's `failed`, each as `KIND` or `KIND:FIELD`.
        all_frames: Check every camera frame, and not a sample.
        config: A `Recipe`, or the path of a recipe file.
        save_config: A file to write the options to, as a recipe for `config`.
        workers: How many cores to use. The default is all.
        progress: An object that is told how far the work is.
        **options: Fields of `Recipe`, which choose and change the episodes as they do in `convert`.

    Returns:
        The fields, episodes and findings.
    """
    progress = progress or Progress()
    judge = Judge.of(fail_on=fail_on, ignore=ignore)
    found = find_sources(path, config, options)
    with saving_recipe(save_config, found), open_to_examine(found, workers, progress) as opened:
        source = opened.source
        if html is not None:
            check_output(Path(html), opened.paths)
        if table is not None:
            check_table(Path(table), opened.paths)
        if episode is not None:
            episode = position_of(source, whole_number("episode", episode, None))

        is_by_episode = any(wish is not None for wish in (episode, html, table))
        every_place = is_by_episode or judge.names_fields or bool(judge.fail_on)
        examined = examine(
            opened, judge, all_frames=all_frames, every_place=every_place, workers=workers, progress=progress
        )
        report = examined.report
        if episode is not None:
            report.episode = view_episode(source, episode, _PLOT_POINTS)
            report.episode.findings = [
                own for own in examined.findings if own.episode == report.episode.index
            ]
        if table is not None:
            write_table(Path(table), examined.scores)
        if html is not None:
            from epistore.jobs.inspect.page.standalone import standalone_page

            write_output(Path(html), standalone_page(examined).encode())
        return report
