"""Which findings are accepted, and which fail a job: `--strict`, `--fail-on` and `--ignore`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.findings import KINDS, Finding
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.reports import Report


@dataclass(frozen=True)
class Judge:
    """Decides what the findings of a report mean for a job.

    A rule is a kind of finding, or `KIND:FIELD` for its findings in one field. The field may be a group
    or a glob, as in `--keep`.

    Example:
        judge = Judge.of(strict=True, fail_on="lag", ignore="constant:obs/goal")
        has_passed = not judge.failures(report)

    Attributes:
        strict: Whether every error and warning fails, and so does every file or episode that was skipped.
        fail_on: Rules for findings that fail, whatever their severity.
        ignore: Rules for findings that never fail, and are only counted.
    """

    strict: bool = False
    fail_on: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, strict: bool = False, fail_on: str | Sequence[str] = (), ignore: str | Sequence[str] = ()
    ) -> "Judge":
        """A judge of rules that are given as lists, or as text with commas."""
        return cls(strict, _rules(fail_on), _rules(ignore))

    @property
    def can_fail(self) -> bool:
        """Whether any finding could fail the job."""
        return self.strict or bool(self.fail_on)

    @property
    def names_fields(self) -> bool:
        """Whether a rule has a field. The first places of a kind are then not enough to judge by."""
        return any(":" in rule for rule in (*self.fail_on, *self.ignore))

    def check_kinds(self, found: Iterable[Finding] = ()) -> None:
        """Refuses a misspelt kind. An installed format may have kinds of its own, which `found` shows."""
        known = list(dict.fromkeys([*KINDS, *(finding.kind for finding in found)]))
        for rule in (*self.fail_on, *self.ignore):
            kind = rule.partition(":")[0]
            if kind not in known:
                raise unknown_name("kind of finding", kind, known)

    def check_fields(self, names: Sequence[str]) -> None:
        """Refuses a rule of `fail_on` whose field is none of these, since it would let everything pass."""
        for rule in self.fail_on:
            field = rule.partition(":")[2]
            if field and not matches(field, *names):
                raise unknown_name("field", field, names)

    def accepts(self, finding: Finding) -> bool:
        """Whether a finding is ignored."""
        return any(_covers(rule, finding) for rule in self.ignore)

    def fails(self, finding: Finding) -> bool:
        """Whether a finding fails the job."""
        if self.accepts(finding):
            return False
        if self.strict and finding.severity != "hint":
            return True
        return any(_covers(rule, finding) for rule in self.fail_on)

    def failures(self, report: Report) -> list[Finding]:
        """What fails the job, among the report's findings, its hints and what it skipped."""
        return [found for found in (*report.findings, *report.hints, *_skipped(report)) if self.fails(found)]

    def sort(self, report: Report) -> None:
        """Moves the hints among the report's findings to its `hints`, and counts what the rules cover."""
        findings = report.findings + report.hints
        countable = findings + _skipped(report)
        report.ignored = {rule: sum(_covers(rule, found) for found in countable) for rule in self.ignore}
        kept = [found for found in findings if not self.accepts(found)]
        failing = [found for found in countable if self.fails(found)]
        counts = {rule: sum(_covers(rule, found) for found in failing) for rule in self.fail_on}
        report.failed = {rule: count for rule, count in counts.items() if count}
        report.findings = [found for found in kept if found.severity != "hint"]
        report.hints = [found for found in kept if found.severity == "hint"]


def _rules(given: str | Sequence[str]) -> tuple[str, ...]:
    rules = Recipe.of({"keep": given}).keep  # a list of names, however it is spelled
    for rule in rules:
        if rule.endswith(":"):
            raise UsageError(
                f"'{rule}' names no field.", f"Write {rule}FIELD, or {rule[:-1]} for all fields."
            )
    return rules


def _covers(rule: str, finding: Finding) -> bool:
    kind, _, field = rule.partition(":")
    return finding.kind == kind and (not field or matches(field, finding.field))


def _skipped(report: Report) -> list[Finding]:
    return [Finding("skipped", "warning", f"Skipped {own.place}: {own.reason}") for own in report.skipped]
