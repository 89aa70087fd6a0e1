"""`append`: sort the sources out, scan the new ones, build the store's successor and swap it in."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from epistore.jobs.append import summary
from epistore.jobs.append.builder import Appender
from epistore.jobs.append.ledger import Ledger
from epistore.jobs.append.recipe import allowing_absent_names, check_functions, later_recipe
from epistore.jobs.append.regrown import NothingNew, Taken, refusal
from epistore.jobs.append.sorting import sort_out
from epistore.jobs.convert.journal import Journal
from epistore.jobs.convert.reporting.summary import warned
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.jobs.convert.run import scratch_folder
from epistore.jobs.convert.workspace import clear_finished, workspace
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import Input, PathArgument
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.opening import Found, Sources, find_sources, scan_sources
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.failures import interrupts
from epistore.schemas.progress import Progress
from epistore.schemas.reports import AppendReport
from epistore.store import reader
from epistore.store.remote.location import locate, resolved
from epistore.store.writing.staging import Staging


@interrupts.watched()
def append(
    store: PathArgument | reader.Store,
    sources: Sources,
    *,
    keep_stats: bool = False,
    skip_bad: bool = False,
    resume: bool = False,
    workers: int | None = None,
    scratch: PathArgument | None = None,
    progress: Progress | None = None,
    **functions: Callable[..., Any],
) -> AppendReport:
    """Adds recordings to a store, by its own recipe. They appear all at once, or not at all.

    Old episodes keep their numbers and splits, and sources that the store has already are passed over.
    Of a source that has grown, only the new episodes are added.
    A reader that has the store open goes on seeing the episodes that it had.

    Example:
        >>> epistore.append("reach.zarr", "reach.hdf5").added_episodes
        0

    Args:
        store: A store on disk, or its folder.
        sources: Files, folders, globs, URLs or stores; or an iterable of `{field: array}` episodes.
        keep_stats: Leave the default statistics as they are, and do not fit them again.
        skip_bad: Go on without bad files or episodes, even if the store's recipe does not.
        resume: Continue an append that was interrupted.
        workers: How many processes to use, this one included. The default is one for each core.
        scratch: A folder for downloads and temporary files.
        progress: An object that is told how far the work is.
        **functions: The Python functions that the store was made with, such as `transform`.

    Returns:
        What the store holds, and what was added to it.

    Raises:
        UsageError: An argument is wrong, or the store is in object storage.
        DataError: A source cannot be read, has other fields than the store, or has changed a stored episode.
    """
    started = time.perf_counter()
    named = store.path if isinstance(store, reader.Store) else store
    target, shown = resolved(named), str(locate(named))
    if not isinstance(target, Path):
        raise UsageError(
            "append needs a store on a disk, since one at a URL cannot be swapped in one step.",
            "Copy the store to a disk, append to it there, and upload it to a new prefix.",
            file=shown,
        )
    progress = progress or Progress()
    reader.open(target).close()  # so that a wrong path leaves no folder behind
    clear_finished(target)
    with workspace(target, scratch_folder(scratch)) as stage, reader.open(target, verify=True) as old:
        check_functions(old.manifest.recipe, functions)
        recipe = later_recipe(old.manifest.recipe, skip_bad)
        ledger = Ledger(old)
        with _advising_append():
            parts = sort_out(find_sources(sources, recipe, functions, as_converted=True), ledger)
            report, skipped = None, []
            if parts.new is not None:
                new = allowing_absent_names(parts.new, old.manifest)
                report = _add(
                    new, parts.taken, ledger, stage, keep_stats, resume, Executor(workers), progress
                )
                skipped = new.account.skipped
        return warned(summary.completed(report or summary.of_unchanged(old, skipped), parts, shown, started))


def _add(
    new: Found,
    taken: Taken,
    ledger: Ledger,
    stage: Staging,
    keep_stats: bool,
    resume: bool,
    executor: Executor,
    progress: Progress,
) -> AppendReport | None:
    """None if all that is new turns out to be no recording, or is skipped."""
    inputs = [Input(stage.target, True), *new.inputs]  # the store too, so that no other one is resumed on
    job = Conversion.of(replace(new, inputs=inputs), stage.target)
    job = structs.replace(job, parts=[name for name in job.parts or () if name not in ledger])
    is_repeatable = new.episodes is None and not new.processors
    journal = Journal(stage, job if is_repeatable else None, resume, progress)
    mirror = Mirror(stage.folder)
    with executor, contextlib.ExitStack() as stack:
        executor.share(stage.scratch)
        scanning = scan_sources(new, mirror, stage.scratch, executor, progress, only_looking=False)
        try:
            scanned, _ = stack.enter_context(scanning)
        except DataError:
            if not _all_passed_over(new):
                raise
            return None
        appender = Appender(
            scanned, new, mirror, executor, progress, ledger=ledger, taken=taken, keep_stats=keep_stats
        )
        try:
            built = appender.build(stage, journal, job)
        except EpistoreError as error:
            if not error.leaves_nothing:
                raise
            emptied = [path for path, stored in taken.items() if len(stored)]
            if emptied and not isinstance(error, NothingNew):
                raise refusal(emptied, "no longer gives the stored episodes") from error
            stage.resumable = False
            return summary.of_nothing_left(ledger.store, scanned.account.skipped, error)
        with interrupts.publishing():
            stage.publish()
        return summary.of_built(built, ledger.store, appender.reused, keep_stats)


def _all_passed_over(new: Found) -> bool:
    """Whether the scan has ignored or skipped every file."""
    if new.downloads or new.episodes is not None:
        return False
    passed_over = {*new.account.ignored, *(own.file for own in new.account.skipped if own.episode is None)}
    return all(str(entry.path) in passed_over for entry in new.inputs)


@contextlib.contextmanager
def _advising_append() -> Iterator[None]:
    """Errors in sources advise the flags of `convert`, of which `append` has only one."""
    try:
        yield
    except EpistoreError as error:
        if error.flags and error.flags != ["--skip-bad"]:
            error.flags = []
            error.sequels.append(
                "append reads by the store's recipe. To read these sources with other flags, "
                "convert them to a store of their own, and append that."
            )
        raise
