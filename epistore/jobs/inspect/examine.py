"""Reading an opened source through: its report, its scores and the findings of each episode."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from epistore.jobs.advice.files import add_contents
from epistore.jobs.convert.reporting.estimate import measure, store_sizes
from epistore.jobs.domains import domain_of
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.opening import Found, Opened, open_sources
from epistore.jobs.inspect.checks.ranges import read_ranges
from epistore.jobs.inspect.checks.run import run_checks
from epistore.jobs.inspect.checks.spread import Spread
from epistore.jobs.inspect.judge import Judge
from epistore.jobs.inspect.outline import describe, describe_store
from epistore.jobs.inspect.scores import Scores, percentiles, read_returns
from epistore.prep.observations import chosen_obs_keys
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.findings import Finding, listing_all, shortened
from epistore.schemas.progress import Progress
from epistore.schemas.reports import Report
from epistore.schemas.source import Source
from epistore.schemas.wording import listing
from epistore.store.reader import Store
from epistore.store.reader import open as open_store


@dataclass(frozen=True, eq=False)
class Examined:
    """What `examine` learned.

    Attributes:
        source: The source that was read.
        report: The report, which lists the first places of each kind.
        findings: All findings and hints that are not ignored.
        spreads: The histograms of the vector fields.
        returns: Each episode's sum of rewards.
        measures: What the checks measured of each episode.
    """

    source: Source
    report: Report
    findings: list[Finding]
    spreads: list[Spread]
    returns: Array
    measures: dict[str, Array]

    @cached_property
    def scores(self) -> Scores:
        """The row of each episode, with all its findings. The first use needs the source to be open."""
        return Scores.of(self.source, self.returns, self.measures, self.findings)


@contextlib.contextmanager
def open_to_examine(found: Found, workers: int | None, progress: Progress) -> Iterator[Opened]:
    """Opens sources, and keeps every finding that their readers make on the way.

    Of a file that makes no episodes, the error shows the contents.
    """
    with contextlib.ExitStack() as stack:
        try:
            with listing_all():
                opened = stack.enter_context(open_sources(found, workers, progress))
        except DataError as error:
            add_contents(error)
            raise
        yield opened


def examine(
    opened: Opened,
    judge: Judge | None = None,
    *,
    all_frames: bool = False,
    every_place: bool = True,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Examined:
    """Runs every check on an opened source.

    Args:
        opened: What `open_to_examine` gives.
        judge: Its `ignore` rules set findings aside.
        all_frames: Check every camera frame, and not a sample.
        every_place: Keep all places of each kind. Without it, only the report is complete.
        workers: How many cores to use. The default is all.
        progress: An object that is told how far the work is.
    """
    source, judge, progress = opened.source, judge or Judge(), progress or Progress()
    with listing_all() if every_place else contextlib.nullcontext():
        report = _outline(opened)
        judge.check_kinds(report.findings)
        judge.check_fields([*report.fields, *report.left_out])
        non_finite = read_ranges(source, report.fields, progress).findings(source.episodes)
        checked = run_checks(source, all_frames, Executor(workers).workers, progress)
    report.findings = non_finite + checked.findings + report.findings
    judge.sort(report)
    findings = report.findings + report.hints
    report.findings, report.hints = shortened(report.findings), shortened(report.hints)

    returns = read_returns(source)
    report.returns = percentiles(returns)
    report.notes = report.notes + checked.notes
    reward = report.fields.get("reward")
    if reward and reward.min == reward.max == 0:
        report.notes.append("Every reward is 0, and so is every return.")
    domain_of(source).complete(report, source, opened.recipe, checked.duplicates)
    return Examined(source, report, findings, checked.spreads, returns, checked.measures)


def _outline(opened: Opened) -> Report:
    """The report, as far as it needs no values."""
    source, recipe, paths, _ = opened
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
