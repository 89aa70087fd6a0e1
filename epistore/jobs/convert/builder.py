"""From a scanned source to a whole store in the staging area."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from epistore.jobs.convert.commit import commit
from epistore.jobs.convert.estimate import disk_warning
from epistore.jobs.convert.identity import Conversion
from epistore.jobs.convert.journal import Journal, encode
from epistore.jobs.convert.plan import Plan, make_plan, plan_notes
from epistore.jobs.convert.write import Outcome, run_task
from epistore.jobs.describe.chat import max_length
from epistore.jobs.describe.gamepad import game_mapping
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.across_files import leave_out
from epistore.jobs.inputs.joined import Joined
from epistore.jobs.inputs.unreadable import find_unreadable
from epistore.jobs.inspect.checks.nonfinite import NonFinite
from epistore.jobs.transforms import pipeline
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import DataError
from epistore.schemas.findings import Finding
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.store.arrays.tree import TreeWriter
from epistore.store.paths import JOB_ARRAY
from epistore.store.remote.location import Location
from epistore.store.staging import Staging

_WORTH_A_HELPER = 8 << 20  # bytes to write
_WORTH_KEEPING = 1 << 30  # bytes written, after which even an error in the data leaves them for --resume


class Built(NamedTuple):
    plan: Plan
    findings: list[Finding]
    resumed_tasks: int


class Builder:
    def __init__(self, source: Joined, recipe: Recipe, executor: Executor, progress: Progress) -> None:
        self._source, self._executor, self._progress = source, executor, progress
        self._recipe = (
            replace(recipe, windows=False, max_length=max_length(source, recipe))
            if is_chat(source.fields)
            else recipe
        )

    def plan(self, root: Location) -> Plan:
        source, recipe = self._source, self._recipe
        plan = make_plan(pipeline.shape(source, recipe), recipe, root)
        pipeline.obs_keys(plan.source, recipe)  # a wrong key or game fails now, not after the writing
        game_mapping(plan.source, recipe)
        source.account.notes[:] = dict.fromkeys(source.account.notes + plan_notes(plan))
        return plan

    def build(
        self, stage: Staging, journal: Journal, job: Conversion | None, check_sources: Callable[[], None]
    ) -> Built:
        stage.begin(encode(job))
        stage.resumable = job is not None
        record = encode(job and job.with_contents(stage.target)).decode()
        leave_out(self._source, journal.unreadable)
        try:
            return self._write(stage, journal, record, check_sources)
        except DataError:
            may_salvage = self._recipe.skip_bad and not journal.unreadable
            if not (may_salvage and (unreadable := find_unreadable(self._source, self._executor))):
                raise
        journal.found_unreadable(unreadable)
        leave_out(self._source, unreadable)
        return self._write(stage, journal, record, check_sources)

    def _write(
        self, stage: Staging, journal: Journal, record: str, check_sources: Callable[[], None]
    ) -> Built:
        plan, executor, progress = self.plan(stage.root), self._executor, self._progress
        executor.expect(min(len(plan.tasks), sum(task.size for task in plan.tasks) // _WORTH_A_HELPER))
        outcomes = journal.finished(plan, executor)
        waiting = [number for number in range(len(plan.tasks)) if number not in outcomes]
        if not outcomes and (warning := disk_warning(plan, stage.root)):
            progress.warn(warning)
        progress.start("Writing", sum(plan.tasks[number].size for number in waiting), "bytes")
        with TreeWriter(plan.root) as tree:
            written = 0

            def done(number: int, outcome: Outcome) -> None:
                nonlocal written
                tree.record(outcome.chunks)
                journal.task_done(number, outcome)
                progress.advance(plan.tasks[number].size)
                written += plan.tasks[number].size
                stage.precious |= written > _WORTH_KEEPING

            for spec in plan.specs:
                tree.declare(spec)
            tree.record(chunk for outcome in outcomes.values() for chunk in outcome.chunks)
            outcomes |= zip(waiting, executor.map(_run, plan, waiting, done), strict=True)
            ordered = [outcomes[number] for number in sorted(outcomes)]
            if executor.is_cluster:  # the drafts of tasks that died
                journal.keep_only(ordered)
            check_sources()
            tree.write(JOB_ARRAY, np.array([record], object))
            commit(
                plan, ordered, tree, stage, pipeline.obs_keys(plan.source, self._recipe), executor, progress
            )
        non_finite = NonFinite()
        for outcome in ordered:
            non_finite.merge(outcome.non_finite)
        return Built(plan, non_finite.findings(plan.source.episodes), len(plan.tasks) - len(waiting))


def _run(plan: Plan, number: int) -> Outcome:
    return run_task(plan, plan.tasks[number])
