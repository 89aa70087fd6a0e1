"""The three ends of a conversion: keeping the store that is there, a dry run, and writing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from epistore.jobs.convert.builder import Builder, Built
from epistore.jobs.convert.gate import Gate
from epistore.jobs.convert.journal import Journal
from epistore.jobs.convert.plan import Plan
from epistore.jobs.convert.reporting import summary
from epistore.jobs.convert.reuse.freshness import Freshness, store_id
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.jobs.convert.workspace import check_output, clear_finished, workspace
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.opening import Found, scan_sources
from epistore.schemas.errors import StoreError
from epistore.schemas.failures import interrupts
from epistore.schemas.progress import Progress
from epistore.schemas.reports import ConvertReport
from epistore.schemas.wording import listing
from epistore.store import reader
from epistore.store.remote.location import Location
from epistore.store.writing.temporary import temporary_folder

_WORTH_AN_EARLY_HELPER = 64 << 20  # bytes of input


@dataclass(frozen=True)
class Request:
    """One call of `convert`. `shown` is the output as the caller named it, and `state` what is there."""

    found: Found
    job: Conversion | None
    target: Location
    shown: str
    state: Freshness
    gate: Gate
    if_changed: bool
    executor: Executor
    progress: Progress
    started: float

    def stays(self, overwrite: bool, resume: bool, dry_run: bool) -> bool:
        """Whether the store at the output is left as it is."""
        if not self.state.is_up_to_date:
            return False
        if dry_run:
            return self.if_changed
        always_writes = overwrite and not self.if_changed
        was_interrupted = (resume or not always_writes) and clear_finished(self.target)
        return was_interrupted or not always_writes

    def keep(self) -> ConvertReport:
        with reader.open(self.target) as store:
            report = summary.of_store(store, self.shown, self.started)
            self.gate.check(report, store, store.manifest.recipe)
        return report

    def rehearse(self, overwrite: bool, home: Path | None) -> ConvertReport:
        if self.if_changed or isinstance(self.target, Path):
            self._check_output(overwrite or not self.if_changed)
        with temporary_folder(home) as folder, self._builder(Mirror(folder), folder) as builder:
            plan = builder.plan(folder)
            report = self._report(plan)
            self.gate.check(report, plan.source, plan.recipe)
            return report

    def write(self, overwrite: bool, resume: bool, home: Path | None) -> ConvertReport:
        self._check_output(overwrite)
        with workspace(self.target, home) as stage:
            journal = Journal(stage, self.job, resume, self.progress)
            with self._builder(Mirror(stage.folder), stage.scratch) as builder:
                built = builder.build(stage, journal, self.job)
                if isinstance(self.target, Path):  # something may have appeared there in the meantime
                    self._check_output(overwrite)
                with interrupts.publishing():
                    stage.publish()
                return self._report(built.plan, built)

    @contextlib.contextmanager
    def _builder(self, mirror: Mirror, spool: Path) -> Iterator[Builder]:
        found, executor, progress = self.found, self.executor, self.progress
        review = None if self.gate.is_open else self._review
        with executor:
            executor.share(spool)
            if self.job is not None:  # helpers then start while a large source is scanned
                executor.expect(
                    sum(stamp.size for stamp in self.job.inputs.values()) // _WORTH_AN_EARLY_HELPER
                )
            with scan_sources(found, mirror, spool, executor, progress, only_looking=False) as (source, _):
                yield Builder(source, found, mirror, executor, progress, review, hashes_all=self.if_changed)

    def _check_output(self, overwrite: bool) -> None:
        sources = [entry.path for entry in self.found.inputs]
        if self.if_changed and not overwrite and store_id(self.target) != self.state.store_id:
            raise StoreError("another command has just changed the store.", "Run again.", file=self.shown)
        check_output(self.target, sources, self.state, overwrite=overwrite, if_changed=self.if_changed)

    def _review(self, plan: Plan) -> None:
        report = self._report(plan)
        report.dry_run = False
        self.gate.check(report, plan.source, plan.recipe)

    def _report(self, plan: Plan, built: Built | None = None) -> ConvertReport:
        report = summary.of_plan(plan, self.shown, self.target, self.started, built)
        report.outcome = "rebuilt" if self.state.exists else "built"
        report.reasons = self.state.reasons or ["It was to be overwritten, though nothing has changed."]
        if built and self.state.saved_stats:
            names = listing(self.state.saved_stats)
            report.notes.append(f"The statistics saved in the old store are gone: {names}. Fit them again.")
        return report
