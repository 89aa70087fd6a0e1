"""`run`: convert each dataset of a file if it has changed, and export its statistics."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from epistore.converters import registry
from epistore.jobs.convert.gate import Rejected
from epistore.jobs.convert.run import convert
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inspect.judge import Judge
from epistore.jobs.outputs import write_output
from epistore.jobs.run.datasets_file import Dataset, check_kinds, read_datasets
from epistore.jobs.run.junit import junit_xml
from epistore.jobs.run.places import check_places, reads
from epistore.jobs.run.statistics import Exporter
from epistore.schemas.errors import DataError
from epistore.schemas.failures import interrupts
from epistore.schemas.failures.flags import as_keywords
from epistore.schemas.failures.unexpected import explained
from epistore.schemas.progress import Progress
from epistore.schemas.reports import ConvertReport
from epistore.schemas.run_reports import DatasetResult, RunReport
from epistore.schemas.wording import printable

_log = logging.getLogger(__name__)


@interrupts.watched()
def run(
    file: PathArgument,
    *,
    strict: bool = False,
    fail_on: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    junit: PathArgument | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    on_result: Callable[[DatasetResult], None] | None = None,
) -> RunReport:
    """Brings the stores and statistics of many datasets up to date. One that fails does not stop the rest.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("datasets.toml").write_text('datasets.reach = {sources="reach.hdf5", output="new.zarr"}')
        >>> [(dataset.name, dataset.outcome) for dataset in epistore.run("datasets.toml").datasets]
        [('reach', 'built')]

    Args:
        file: A TOML file with a table `[datasets.NAME]` for each dataset, and defaults above them. A table
            has `sources`, `output`, the keys of a recipe, and `stats`. Paths start from the file's folder.
        strict: Fail each dataset that has an error, a warning or a skipped episode, and do not write it.
        fail_on: Kinds of findings, or `KIND:FIELD`, that fail a dataset, beside those that the file names.
        ignore: Kinds of findings, or `KIND:FIELD`, that are accepted, beside those that the file names.
        junit: A file to write the results to, as JUnit XML.
        workers: How many processes to use. The default is the file's `workers`, or one for each core.
        progress: An object that is told how far the work is.
        on_result: A function that is given each dataset's result as soon as there is one.

    Returns:
        What became of each dataset. Check its `ok`, since a dataset that fails raises nothing.

    Raises:
        UsageError: The file or an argument is wrong. No work has been done then.
    """
    started = time.perf_counter()
    progress = progress or Progress()
    path = Path(file).expanduser()
    junit_file = None if junit is None else Path(junit).expanduser()
    judge = Judge.of(strict, fail_on, ignore)
    check_kinds(judge)
    datasets = [_with_arguments(dataset, judge, workers) for dataset in read_datasets(path)]
    check_places(datasets, path, junit_file)

    exporter = Exporter(progress)
    results: list[DatasetResult] = []
    without_store: list[Dataset] = []
    for dataset in datasets:
        missing = [other.name for other in without_store if reads(dataset, other)]
        result = _update(dataset, missing, exporter, progress)
        results.append(result)
        if result.outcome in ("failed", "rejected"):
            without_store.append(dataset)
        if on_result is not None:
            on_result(result)

    ok = all(result.ok for result in results)
    report = RunReport(file=str(path), ok=ok, seconds=time.perf_counter() - started, datasets=results)
    if junit_file is not None:
        write_output(junit_file, junit_xml(report))
    return report


def _with_arguments(dataset: Dataset, judge: Judge, workers: int | None) -> Dataset:
    own = dataset.judge
    both = Judge(own.strict or judge.strict, own.fail_on + judge.fail_on, own.ignore + judge.ignore)
    return replace(
        dataset, judge=both, workers=Executor(dataset.workers if workers is None else workers).workers
    )


def _update(dataset: Dataset, missing: list[str], exporter: Exporter, progress: Progress) -> DatasetResult:
    """`missing` are the datasets that it reads, and that have failed."""
    started = time.perf_counter()
    result = DatasetResult(name=dataset.name, output=dataset.output)
    errors = []
    try:
        if missing:
            raise DataError(f"it reads the store of '{missing[0]}', which has failed.", "Mend that first.")
        _take_over(result, _convert(dataset, progress))
    except Rejected as rejected:
        _take_over(result, rejected.report)
        result.failures = rejected.failures
        rejected.remedy = f"Mend the data, or add to the dataset's `ignore`: {json.dumps(rejected.kinds)}"
        errors.append(rejected.explanation)
    except Exception as error:
        _log.debug("The conversion failed.", exc_info=True)
        errors.append(_message(error, dataset))
    else:
        for export in dataset.exports:
            try:
                result.stats.append(exporter.update(dataset.output, export, dataset.workers))
            except Exception as error:
                _log.debug("The statistics failed.", exc_info=True)
                errors.append(f"{printable(export.output)}: {explained(error).explanation}")
    result.checked = dataset.judge.can_fail and result.outcome != "failed"
    result.ok = not errors
    result.error = "\n".join(errors) or None
    result.seconds = time.perf_counter() - started
    return result


def _convert(dataset: Dataset, progress: Progress) -> ConvertReport:
    return convert(
        dataset.sources,
        dataset.output,
        config=dataset.config,
        if_changed=True,
        strict=dataset.judge.strict,
        fail_on=dataset.judge.fail_on,
        ignore=dataset.judge.ignore,
        workers=dataset.workers,
        progress=progress,
        **dataset.options,
    )


def _take_over(result: DatasetResult, report: ConvertReport) -> None:
    assert report.outcome != "appended"
    result.outcome, result.reasons = report.outcome, report.reasons
    result.episodes, result.steps = report.episodes, report.steps
    result.findings = Judge(strict=True, ignore=tuple(report.ignored)).failures(report)


def _message(caught: Exception, dataset: Dataset) -> str:
    """The flags that an error offers become lines for the dataset's table."""
    error, known = explained(caught), registry.all_options()
    keywords = as_keywords(error.flags)
    if not keywords or not keywords.keys() <= known.keys():
        return error.explanation
    lines = [f"Try adding to [datasets.{dataset.name}]:"]
    for name, value in keywords.items():
        is_number = known[name].type in (int, float, int | None, float | None)
        lines.append(
            f"  {name.replace('_', '-')} = {value if is_number else json.dumps(value, ensure_ascii=False)}"
        )
    return "\n".join([error.explanation, *map(printable, lines)])
