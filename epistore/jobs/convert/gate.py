"""`--strict` and `--fail-on`: the checks of `inspect`, between a conversion's plan and its first write."""

from epistore.jobs.inspect.checks.ranges import read_ranges
from epistore.jobs.inspect.checks.run import run_checks
from epistore.jobs.inspect.judge import Judge
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Finding, by_kind
from epistore.schemas.progress import Progress
from epistore.schemas.reports import ConvertReport
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

_NOT_TAKEN_OVER = ("non_finite", "disk")  # the first is measured anew, and the second is not about the data


class Rejected(DataError):
    """Findings fail a conversion. `report` has all that was found, and `failures` those that count."""

    def __init__(self, report: ConvertReport, failures: list[Finding]) -> None:
        kinds = by_kind(failures)
        if report.up_to_date:
            cause = f"the store is up to date, but has findings: {listing(kinds)}."
        else:
            cause = f"nothing was written, since the data has findings: {listing(kinds)}."
        details = [f"[{kind}] {own[0].message} {own[0].remedy or ''}".strip() for kind, own in kinds.items()]
        remedy = f"Mend the data, or accept these findings with --ignore {','.join(kinds)}."
        super().__init__(cause, remedy, file=report.path, details=details)
        self.report, self.failures, self.kinds = report, failures, list(kinds)

    def __reduce__(self) -> tuple[object, ...]:
        return Rejected, (self.report, self.failures)


class Gate:
    """Lets a conversion pass, or raises `Rejected`. It reads nothing if no finding could fail."""

    def __init__(self, judge: Judge, threads: int, progress: Progress) -> None:
        self._judge, self._threads, self._progress = judge, threads, progress
        self._passed: ConvertReport | None = None

    @property
    def is_open(self) -> bool:
        return not self._judge.can_fail

    def check(self, report: ConvertReport, source: Source) -> None:
        """`report` describes the source, and gets the findings of the checks that read values."""
        if self.is_open:
            return
        self._judge.check_kinds(report.findings)
        non_finite = read_ranges(source, report.fields, self._progress).findings(source.episodes)
        checked = run_checks(source, False, self._threads, self._progress)
        known = [finding for finding in report.findings if finding.kind not in _NOT_TAKEN_OVER]
        report.findings = non_finite + checked.findings + known
        self._judge.sort(report)
        source.close()
        if failures := self._judge.failures(report):
            report.outcome = "rejected"
            raise Rejected(report, failures)
        self._passed = report

    def complete(self, report: ConvertReport) -> None:
        """Gives the final report what was found, but for what is ignored."""
        if self._passed is not None:
            passed = self._passed
            report.findings, report.hints, report.ignored = passed.findings, passed.hints, passed.ignored
        elif self._judge.ignore:
            self._judge.sort(report)
