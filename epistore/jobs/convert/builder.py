"""From a scanned source to a whole store in the staging area."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epistore.jobs.convert.commit import commit, complete, non_finite
from epistore.jobs.convert.gate import Rejected
from epistore.jobs.convert.journal import Journal, encode
from epistore.jobs.convert.labels import label_numbers
from epistore.jobs.convert.plan import Plan, Task, make_plan
from epistore.jobs.convert.reporting.estimate import disk_warning
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.jobs.convert.write import Outcome, run_task
from epistore.jobs.domains import domain_of
from epistore.jobs.executors.local import Executor
from epistore.jobs.executors.parts import map_parts
from epistore.jobs.inputs.discover import Input, fingerprint
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.opening import Found
from epistore.jobs.transforms.episodes.unreadable import FindUnreadable, find_unreadable
from epistore.jobs.transforms.pipeline import apply_recipe
from epistore.prep.observations import chosen_obs_keys
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Finding, Skipped
from epistore.schemas.manifest import Manifest
from epistore.schemas.progress import Progress
from epistore.schemas.source import Origin, Source
from epistore.schemas.stats import Stats
from epistore.store.arrays.tree import TreeWriter
from epistore.store.paths import JOB_ARRAY
from epistore.store.reader import is_store
from epistore.store.remote.location import Location
from epistore.store.writing.staging import Staging

_WORTH_A_HELPER = 8 << 20  # bytes to write
_WORTH_KEEPING = 1 << 30  # bytes written, after which even an error in the data leaves them for --resume


class Built(NamedTuple):
    plan: Plan
    findings: list[Finding]
    resumed_tasks: int


class Builder:
    """Plans and writes the store of a source as it was scanned, before its recipe's transforms.

    `review` sees each plan before any of it is written, and may raise. With `hashes_all`, the store records
    the content of inputs of any size.
    """

    def __init__(
        self,
        scanned: Source,
        found: Found,
        mirror: Mirror,
        executor: Executor,
        progress: Progress,
        review: Callable[[Plan], None] | None = None,
        hashes_all: bool = False,
    ) -> None:
        self._scanned = scanned
        self._found = found
        self._mirror = mirror
        self._executor = executor
        self._progress = progress
        self._review = review
        self._hashes_all = hashes_all

    def plan(self, root: Path) -> Plan:
        """What would be written, for a dry run. With `--skip-bad`, every row is read to tell."""
        find = partial(find_unreadable, self._executor, scratch=root)
        return self._plan(self._edited(find, root), root)

    def build(self, stage: Staging, journal: Journal, job: Conversion | None) -> Built:
        """Writes everything into the staging area, but for what the journal has as done."""
        if job is not None:
            companions = [path for path in self._scanned.account.companions if not self._mirror.holds(path)]
            job = job.with_companions(companions, stage.target)
        stage.begin(encode(job))
        stage.resumable = job is not None
        record = encode(self._record(job, stage)).decode()
        write = partial(self._write, stage=stage, journal=journal, record=record)
        return self._attempt(write, journal, stage.scratch)

    def _record(self, job: Conversion | None, stage: Staging) -> Conversion | None:
        """What the store keeps of its job."""
        return job and job.with_contents(stage.target, self._hashes_all)

    def _reuse(self, plan: Plan) -> list[Outcome]:
        """Puts the chunks that need no task in their places. A conversion has none."""
        return []

    def _commit(self, tree: TreeWriter, stage: Staging, manifest: Manifest, stats: Stats) -> None:
        commit(tree, stage, manifest, {"default": stats})

    def _edited(self, find: FindUnreadable, scratch: Path) -> Source:
        function = self._found.transform(self._executor, scratch, self._progress)
        return apply_recipe(self._scanned, self._found.recipe, find, function)

    def _attempt(self, work: Callable[[Source], Built], journal: Journal, scratch: Path) -> Built:
        """Writing reads every row anyway, so `--skip-bad` looks for unreadable episodes only if it fails."""
        recipe, unreadable = self._found.recipe, journal.unreadable
        try:
            return work(self._edited(lambda _: unreadable, scratch))
        except DataError as error:
            if unreadable or not recipe.skip_bad or isinstance(error, Rejected):
                raise
            failure = error

        def search(source: Source) -> dict[int, Skipped]:
            reasons = find_unreadable(self._executor, source, scratch)
            if not reasons:
                raise failure
            journal.found_unreadable(reasons)
            return reasons

        return work(self._edited(search, scratch))

    def _plan(self, source: Source, root: Location) -> Plan:
        recipe = domain_of(source).stored_recipe(source, self._found.recipe)
        chosen_obs_keys(source.fields, recipe.obs_keys)  # a wrong key or label fails now, not after writing
        label_numbers(source, recipe)
        return make_plan(source, recipe, root)

    def _write(self, source: Source, stage: Staging, journal: Journal, record: str) -> Built:
        plan = self._plan(source, stage.root)
        if self._review is not None:
            self._review(plan)
        executor, progress = self._executor, self._progress
        executor.expect(min(len(plan.tasks), sum(task.size for task in plan.tasks) // _WORTH_A_HELPER))
        outcomes = journal.finished(plan, executor)
        waiting = [number for number in range(len(plan.tasks)) if number not in outcomes]
        if not outcomes and (warning := disk_warning(plan, stage.root)):
            progress.warn(warning)
        shares, unit = plan.workload()
        progress.start("Writing", sum(shares[number] for number in waiting), unit)
        with TreeWriter(plan.root) as tree:
            written = 0

            def done(number: int, outcome: Outcome) -> None:
                nonlocal written
                tree.record(outcome.chunks)
                journal.task_done(number, outcome)
                progress.advance(shares[number])
                written += plan.tasks[number].size
                stage.precious |= written > _WORTH_KEEPING

            for spec in plan.specs:
                tree.declare(spec)
            reused = self._reuse(plan)
            tree.record(chunk for outcome in (*reused, *outcomes.values()) for chunk in outcome.chunks)
            outcomes |= zip(waiting, _run_tasks(plan, waiting, executor, stage.scratch, done), strict=True)
            ordered = reused + [outcomes[number] for number in sorted(outcomes)]
            if executor.is_cluster:  # the drafts of tasks that died
                journal.keep_only(ordered)
            _check_unchanged(source.origins, self._found.inputs)
            tree.write(JOB_ARRAY, np.array([record], object))
            obs_keys = chosen_obs_keys(source.fields, plan.recipe.obs_keys)
            manifest, stats = complete(plan, ordered, tree, stage, obs_keys, executor, progress)
            self._commit(tree, stage, manifest, stats)
        return Built(plan, non_finite(ordered, plan.source.episodes), len(plan.tasks) - len(waiting))


class _Assignment(NamedTuple):
    number: int
    task: Task
    first_episode: int
    first_row: int


def _run_tasks(
    plan: Plan, numbers: list[int], executor: Executor, scratch: Path, done: Callable[[int, Outcome], None]
) -> list[Outcome]:
    tasks = []
    for number in numbers:
        episodes = plan.episodes_of(plan.tasks[number])
        first_row = int(plan.source.episodes.starts[episodes.start])
        tasks.append((episodes, _Assignment(number, plan.tasks[number], episodes.start, first_row)))

    def tell(assignment: _Assignment, outcome: Outcome) -> None:
        done(assignment.number, outcome)

    return map_parts(executor, _run, plan.for_workers(), plan.source, tasks, scratch, tell)


def _run(plan: Plan, part: Source, assignment: _Assignment) -> Outcome:
    _, task, first_episode, first_row = assignment
    outcome = run_task(replace(plan, source=part, first_episode=first_episode, first_row=first_row), task)
    outcome.non_finite.count_from(first_episode)
    return outcome


def _check_unchanged(origins: Sequence[Origin], inputs: Sequence[Input]) -> None:
    read = {str(entry.path) for entry in inputs if not is_store(entry.path)}
    scanned = {(origin.path, origin.fingerprint) for origin in origins}
    for path in sorted(read & {origin.path for origin in origins}):
        if (path, fingerprint(Path(path))[2]) not in scanned:
            remedy = "Convert again when nothing is writing to it."
            raise DataError("the source changed during the conversion.", remedy, file=path)
