"""`--strict` and `--fail-on`: the checks of `inspect`, between a conversion's plan and its first write."""

from epistore.jobs.inputs.opening import Opened
from epistore.jobs.inspect.examine import examine
from epistore.jobs.inspect.judge import Judge
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Finding, by_kind
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import ConvertReport, Report
from epistore.schemas.source import Source
from epistore.schemas.wording import listing
from epistore.store.reader import Store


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

    def check(self, report: ConvertReport, source: Source, recipe: Recipe) -> None:
        """`report` describes the source, and gets the findings of the checks that read values."""
        if self.is_open:
            return
        judge = self._judge
        opened = Opened(source, recipe, [source.path] if isinstance(source, Store) else [], scanned=source)
        every_place = judge.names_fields or bool(judge.fail_on)
        examined = examine(
            opened, judge, every_place=every_place, workers=self._threads, progress=self._progress
        )
        _take_findings(report, examined.report)
        source.close()
        if failures := self._judge.failures(report):
            report.outcome = "rejected"
            raise Rejected(report, failures)
        self._passed = report

    def complete(self, report: ConvertReport) -> None:
        """Gives the final report what was found, but for what is ignored."""
        if self._passed is not None:
            _take_findings(report, self._passed)
        elif self._judge.ignore:
            self._judge.sort(report)


def _take_findings(report: Report, other: Report) -> None:
    report.findings, report.hints, report.ignored = other.findings, other.hints, other.ignored
