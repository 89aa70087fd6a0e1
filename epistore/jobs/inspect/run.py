"""`inspect`: what is in a store or a source, and what is wrong with it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from epistore.jobs.advice.files import add_contents
from epistore.jobs.convert.estimate import measure, store_sizes
from epistore.jobs.domains import domain_of
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.opening import Found, Opened, Sources, find_sources, open_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.jobs.inputs.saved_recipes import saving_recipe
from epistore.jobs.inspect.checks.ranges import read_ranges
from epistore.jobs.inspect.checks.run import run_checks
from epistore.jobs.inspect.episode_view import position_of, view_episode
from epistore.jobs.inspect.judge import Judge
from epistore.jobs.inspect.outline import describe, describe_store
from epistore.jobs.outputs import check_output, write_output
from epistore.prep.observations import chosen_obs_keys
from epistore.schemas import interrupts
from epistore.schemas.errors import DataError
from epistore.schemas.options.keywords import Keywords
from epistore.schemas.progress import Progress
from epistore.schemas.reports import Report
from epistore.schemas.windows import whole_number
from epistore.schemas.wording import listing
from epistore.store.reader import Store
from epistore.store.reader import open as open_store

_PLOT_POINTS = 40


@interrupts.watched()
def inspect(
    path: Sources,
    *,
    ignore: str | Sequence[str] = (),
    episode: int | None = None,
    html: str | Path | None = None,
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
        ignore: Kinds of findings that are only counted.
        episode: An episode whose curves or messages are added to the report.
        html: A file to write the report to, as a page.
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
    judge = Judge.of(ignore=ignore)
    found = find_sources(path, config, options)
    with saving_recipe(save_config, found), _opened(found, workers, progress) as opened:
        source = opened.source
        if html is not None:
            check_output(Path(html), opened.paths)
        if episode is not None:
            episode = position_of(source, whole_number("episode", episode, None))
        report = _outline(opened)
        judge.check_kinds(report.findings)

        non_finite = read_ranges(source, report.fields, progress).findings(source.episodes)
        checked = run_checks(source, all_frames, Executor(workers).workers, progress)
        report.findings = non_finite + checked.findings + report.findings
        judge.sort(report)
        report.notes = report.notes + checked.notes
        reward = report.fields.get("reward")
        if reward and reward.min == reward.max == 0:
            report.notes.append("Every reward is 0, and so is every return.")
        domain_of(source).complete(report, source, opened.recipe, checked.duplicates)

        if episode is not None:
            report.episode = view_episode(source, episode, _PLOT_POINTS)
        if html is not None:
            from epistore.jobs.inspect.page.build import build_page

            write_output(Path(html), build_page(source, report, checked.spreads).encode())
        return report


@contextlib.contextmanager
def _opened(found: Found, workers: int | None, progress: Progress) -> Iterator[Opened]:
    """Of a file that makes no episodes, the error shows the contents."""
    with contextlib.ExitStack() as stack:
        try:
            opened = stack.enter_context(open_sources(found, workers, progress))
        except DataError as error:
            add_contents(error)
            raise
        yield opened


def _outline(opened: Opened) -> Report:
    """The report, as far as it needs no values."""
    source, recipe, paths = opened
    if isinstance(source, Store):
        source.check_files()
        report = describe_store(source)
        findings = [finding for finding in report.findings if finding.kind != "non_finite"]  # measured anew
        return replace(report, path=str(paths[0]), findings=findings)
    sizes = [measure(path) if isinstance(path, Path) else store_sizes(open_store(path))[:2] for path in paths]
    origins = [origin.path for origin in source.origins]
    is_local = paths and not any("://" in origin for origin in origins)
    return Report(
        **describe(source, dict(source.fields), recipe),
        path=listing(paths if is_local else origins, 2),
        format=", ".join(dict.fromkeys(origin.format for origin in source.origins)),
        bytes=sum(size for size, _ in sizes),
        files=sum(files for _, files in sizes),
        obs_keys=chosen_obs_keys(source.fields, recipe.obs_keys),
        stats=[],
    )
