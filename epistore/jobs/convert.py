"""`convert`: scan, plan, write, commit."""

import contextlib
import errno
import itertools
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from epistore.converters import registry
from epistore.jobs import scan
from epistore.jobs.chat import max_length
from epistore.jobs.checks.nonfinite import NonFinite
from epistore.jobs.commit import commit, stored_fields
from epistore.jobs.describe import describe
from epistore.jobs.discover import Input, PathArgument, discover, fingerprint
from epistore.jobs.estimate import disk_warning, estimate, measure, stored_bytes
from epistore.jobs.executor import Executor
from epistore.jobs.gamepad import game_mapping
from epistore.jobs.joined import Joined
from epistore.jobs.plan import Plan, Task, make_plan, plan_notes
from epistore.jobs.recipe_file import RecipeArgument, make_recipe, take_processors
from epistore.jobs.salvage import drop_unreadable
from epistore.jobs.write import Outcome, run_task
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import DataError, EpistoreWarning, StoreError, UsageError
from epistore.schemas.findings import Finding
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import ConvertReport
from epistore.schemas.source import Account, ScanContext
from epistore.schemas.wording import byte_size, counted, printable
from epistore.store.reader import Store
from epistore.store.staging import Staging, check_target, recover, staging
from epistore.store.tree import TreeWriter

_WORTH_A_HELPER = 8 << 20  # bytes to write


def convert(
    sources: PathArgument | Store | Iterable[PathArgument | Store] | Iterable[Mapping[str, Any]],
    output: PathArgument,
    *,
    config: RecipeArgument = None,
    workers: int | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> ConvertReport:
    """Converts files, folders, globs or an iterable of `{field: array}` episodes into a store.

    `options` are the fields of `Recipe`, which are the command's flags, and go over `config`, a recipe
    or a recipe file. Findings and skipped episodes are in the report, and raise an `EpistoreWarning`.
    """
    options, processors = take_processors(options)
    started, recipe = time.perf_counter(), make_recipe(config, options)
    if not os.fspath(output) or "://" in os.fspath(output):
        raise UsageError(f"the output '{output}' is not a path on this machine.", "Name a local folder.")
    target, account = Path(output).expanduser().resolve(), Account()
    paths, episodes = _paths_or_episodes(sources)
    recover(target)
    inputs = discover(paths, recipe, account) if episodes is None else []
    check_target(target, overwrite or dry_run, [entry.path for entry in inputs])
    with _workspace(target, dry_run) as (stage, scratch), Executor(workers) as executor:
        run, context = (
            _Run(recipe, executor, progress or Progress()),
            ScanContext(recipe, scratch, processors=processors),
        )
        if episodes is None:
            source = scan.scan_paths(inputs, context, account, executor, run.progress)
        else:
            source = scan.scan_episodes(episodes, context)
        with contextlib.closing(source):
            scan.choose_episodes(source, recipe)
            findings: list[Finding] = []
            if stage is None:
                plan = run.plan(source, scratch)
                if warning := disk_warning(
                    plan, next(folder for folder in target.parents if folder.exists())
                ):
                    findings.append(Finding("disk", "warning", warning))
            else:
                plan, findings = run.write(source, stage)
                _check_unchanged(source, inputs)
                check_target(target, overwrite, [])
                stage.publish()
            report = _report(plan, os.fspath(output), target, findings, dry_run, started)
    _warn(report)
    return report


class _Run:
    def __init__(self, recipe: Recipe, executor: Executor, progress: Progress) -> None:
        self.recipe, self.executor, self.progress = recipe, executor, progress

    def plan(self, source: Joined, root: Path) -> Plan:
        if is_chat(source.fields):
            self.recipe = replace(self.recipe, windows=False, max_length=max_length(source, self.recipe))
        plan = make_plan(scan.shape(source, self.recipe), self.recipe, root)
        scan.obs_keys(plan.source, self.recipe)  # a wrong key or game fails now, not after the writing
        game_mapping(plan.source, self.recipe)
        source.account.notes[:] = dict.fromkeys(source.account.notes + plan_notes(plan))
        return plan

    def write(self, source: Joined, stage: Staging) -> tuple[Plan, list[Finding]]:
        try:
            return self._write(self.plan(source, stage.root), stage)
        except DataError:
            if not (self.recipe.skip_bad and drop_unreadable(source, self.executor)):
                raise
        shutil.rmtree(stage.root)
        stage.root.mkdir()
        return self._write(self.plan(source, stage.root), stage)

    def _write(self, plan: Plan, stage: Staging) -> tuple[Plan, list[Finding]]:
        if warning := disk_warning(plan, stage.root):
            self.progress.warn(warning)
        total = sum(task.size for task in plan.tasks)
        self.executor.expect(min(len(plan.tasks), total // _WORTH_A_HELPER))
        self.progress.start("Writing", total, "bytes")
        with TreeWriter(plan.root) as tree:

            def done(task: Task, outcome: Outcome) -> None:
                tree.record(outcome.chunks)
                self.progress.advance(task.size)

            for spec in plan.specs:
                tree.declare(spec)
            outcomes = self.executor.map(run_task, plan, plan.tasks, done)
            keys = scan.obs_keys(plan.source, self.recipe)
            commit(plan, outcomes, tree, stage, keys, self.executor.workers, self.progress)
        non_finite = NonFinite()
        for outcome in outcomes:
            non_finite.merge(outcome.non_finite)
        return plan, non_finite.findings(plan.source.episodes)


def _paths_or_episodes(sources: Any) -> tuple[list[PathArgument], Iterable[Any] | None]:
    if isinstance(sources, str | os.PathLike | Store):
        sources = [sources]
    if isinstance(sources, Mapping) or not isinstance(sources, Iterable):
        raise UsageError(
            f"sources must be paths or an iterable of episodes, but is a {type(sources).__name__}.",
            "Put a single episode in a list.",
        )
    items = iter(sources)
    first = list(itertools.islice(items, 1))
    if first and not isinstance(first[0], str | os.PathLike | Store):
        return [], itertools.chain(first, items)
    paths = [item.path if isinstance(item, Store) else item for item in (*first, *items)]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(
            "sources mixes paths with episodes.", "Convert the episodes first, then merge the stores."
        )
    return paths, None


@contextlib.contextmanager
def _workspace(target: Path, dry_run: bool) -> Iterator[tuple[Staging | None, Path]]:
    """The staging area, which a dry run has none of, and a scratch folder."""
    if dry_run:
        with tempfile.TemporaryDirectory(prefix="epistore-") as scratch:
            yield None, Path(scratch)
        return
    stage = None
    try:
        with staging(target) as stage:
            yield stage, stage.scratch
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if stage is not None and not full:
            raise
        remedy = (
            "Free some space, or store less with --drop or --images jpeg."
            if full
            else "Choose another output."
        )
        raise StoreError(f"the store cannot be written: {error.strerror}.", remedy, file=target) from error


def _check_unchanged(source: Joined, inputs: Sequence[Input]) -> None:
    read = {str(entry.path) for entry in inputs}
    for origin in (origin for part in source.parts if not isinstance(part, Store) for origin in part.origins):
        if origin.path in read and fingerprint(Path(origin.path))[2] != origin.fingerprint:
            remedy = "Convert again when nothing is writing to it."
            raise DataError("the source changed during the conversion.", remedy, file=origin.path)


def _report(
    plan: Plan, output: str, target: Path, findings: list[Finding], dry_run: bool, started: float
) -> ConvertReport:
    fields, recipe = stored_fields(plan), plan.recipe
    parts = describe(plan.source, fields, recipe)
    if dry_run:
        size, files, by_field = estimate(plan)
    else:
        (size, files), by_field = measure(target), {name: stored_bytes(target, name) for name in fields}
    for name, field in parts["fields"].items():
        derived = "differences" if name in plan.nexts.values() else "raw"
        field.encoding = plan.data[name].encoding if name in plan.data else derived
        field.stored_bytes, field.final = by_field.get(name, 0), name in plan.finals
        if field.encoding == "jpeg":
            size_words = f" It takes {'about ' * dry_run}{byte_size(field.stored_bytes)}."
            parts["notes"] = [
                n + size_words * n.startswith(f"{name} is stored as JPEG") for n in parts["notes"]
            ]
    parts["findings"] = findings + parts["findings"]
    return ConvertReport(
        **parts,
        path=output,
        format=", ".join(dict.fromkeys(origin.format for origin in plan.source.origins)),
        bytes=size,
        files=files,
        obs_keys=scan.obs_keys(plan.source, recipe),
        stats=["default"],
        dry_run=dry_run,
        seconds=time.perf_counter() - started,
        load=_load_line(plan, output),
    )


def _load_line(plan: Plan, output: str) -> str:
    if "action" not in plan.source.fields and not is_chat(plan.source.fields):
        return f"import epistore\nstore = epistore.open({output!r})"
    split = ", split='train'" if len(plan.source.episodes.splits.get("train", ())) else ""
    format = registry.formats().get(plan.source.origins[0].format)
    name = format.dataset if format else "WindowDataset"
    if name == "ReturnDataset" and "rtg" not in stored_fields(plan):
        name = "WindowDataset"
    return f"from epistore.datasets import {name}\ndata = {name}({output!r}{split})"


def _warn(report: ConvertReport) -> None:
    kinds: dict[str, list[str]] = {}
    for finding in report.findings:
        kinds.setdefault(finding.kind, []).append(finding.message)
    for skipped in report.skipped:
        place = " ".join(filter(None, [skipped.file, skipped.episode]))
        kinds.setdefault("skipped", []).append(f"Skipped {place}: {skipped.reason}")
    for first, *rest in kinds.values():
        more = f" The report has {counted(len(rest), 'more place')}." if rest else ""
        warnings.warn(printable(first + more), EpistoreWarning, stacklevel=3)
