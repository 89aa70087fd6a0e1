"""What `run` returns, and prints with `--json`. docs/ci.md explains the keys."""

from typing import Any, Literal

import msgspec

from epistore.schemas.findings import Finding


class StatisticsResult(msgspec.Struct):
    """One export of statistics.

    Attributes:
        trainer: Whose form it has.
        files: The files that hold it.
        outcome: `written`, or `up_to_date` if the files were right already.
        warnings: What was left out, and what will normalize badly.
    """

    trainer: str
    files: list[str]
    outcome: Literal["written", "up_to_date"]
    warnings: list[str]


class DatasetResult(msgspec.Struct, kw_only=True):
    """What became of one dataset.

    Attributes:
        name: Its name in the file.
        output: Its store.
        ok: Whether its store and all its statistics are up to date now, and no finding failed it.
        outcome: What happened to the store. `rejected` is for findings, and `failed` for any other error.
        reasons: Why the store had to be written.
        episodes: The number of episodes, if it came to be known.
        steps: The number of steps, likewise.
        seconds: How long the store and the statistics took.
        checked: Whether `strict` or `fail_on` had its values checked. If not, `findings` has only those that
            every conversion reports.
        findings: The errors and warnings that were found, and the episodes that were skipped.
        failures: The findings that failed it.
        stats: The exports of statistics that succeeded.
        error: The message of what went wrong, or None.
    """

    name: str
    output: str
    ok: bool = True
    outcome: Literal["built", "rebuilt", "up_to_date", "rejected", "failed"] = "failed"
    reasons: list[str] = []
    episodes: int | None = None
    steps: int | None = None
    seconds: float = 0.0
    checked: bool = False
    findings: list[Finding] = []
    failures: list[Finding] = []
    stats: list[StatisticsResult] = []
    error: str | None = None


class RunReport(msgspec.Struct, kw_only=True):
    """What `run` returns.

    Attributes:
        file: The file of datasets.
        ok: Whether every dataset is.
        seconds: How long all took.
        datasets: The result of each, in the file's order.
    """

    file: str
    ok: bool
    seconds: float
    datasets: list[DatasetResult]

    def to_json(self) -> dict[str, Any]:
        """The report as plain dicts and lists, as `--json` prints it."""
        return dict(msgspec.to_builtins(self))
