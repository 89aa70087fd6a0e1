"""`convert`: scan, plan, write, commit."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from epistore.jobs.convert import summary
from epistore.jobs.convert.builder import Builder
from epistore.jobs.convert.identity import Conversion
from epistore.jobs.convert.journal import Journal
from epistore.jobs.convert.workspace import check_output, clear_finished, workspace
from epistore.jobs.executors import make_executor
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.opening import Found, Sources, find_sources, scan_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.jobs.inputs.saved_recipes import saving_recipe
from epistore.schemas import interrupts
from epistore.schemas.errors import StoreError, UsageError
from epistore.schemas.options.keywords import Keywords
from epistore.schemas.progress import Progress
from epistore.schemas.reports import ConvertReport
from epistore.store import reader
from epistore.store.manifest import raw_manifest
from epistore.store.remote.location import Location, locate, resolved
from epistore.store.staging import recover
from epistore.store.temporary import temporary_folder


@interrupts.watched()
def convert(
    sources: Sources,
    output: PathArgument,
    *,
    config: RecipeArgument = None,
    save_config: PathArgument | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    executor: str = "local",
    address: str | None = None,
    scratch: PathArgument | None = None,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> ConvertReport:
    """Converts recordings into one store, which appears whole or not at all.

    A store that the same sources and options have made already is left as it is. Findings and skipped
    episodes are in the report, and each kind also raises an `EpistoreWarning`.

    Example:
        >>> report = epistore.convert("reach.hdf5", "new.zarr", episodes="0-9", val_ratio=0.1)
        >>> report.episodes
        10

    Args:
        sources: Files, folders, globs, URLs or stores; or an iterable of `{field: array}` episodes.
        output: The store's folder, or an `s3://` or `gs://` URL.
        config: A `Recipe`, or the path of a recipe file.
        save_config: A file to write the options to, as a recipe for `config`.
        workers: How many processes to use, this one included. The default is one for each core.
        overwrite: Replace the store at `output`.
        resume: Continue a conversion that was interrupted.
        dry_run: Report what would be stored, and write nothing.
        executor: "local", or "ray" to write on a cluster.
        address: The address of the Ray cluster.
        scratch: A folder for downloads and temporary files.
        progress: An object that is told how far the work is.
        **options: Fields of `Recipe`, named as the command's flags are. They go over `config`.

    Returns:
        What the store holds, and what was changed, left out or skipped on the way.

    Raises:
        UsageError: An argument is wrong, or the output exists.
        DataError: A source cannot be read, or contradicts itself.
    """
    started = time.perf_counter()
    if not os.fspath(output):
        raise UsageError("the output is empty.", "Name a folder.")
    target = resolved(output)
    shown = str(locate(output))
    progress = progress or Progress()
    runner = make_executor(executor, workers, address)
    recover(target)
    found = find_sources(sources, config, options)

    with saving_recipe(save_config, found):
        job = identify(found, target)
        changes = changes_since(target, job) if job and not dry_run else None
        if changes == []:
            was_interrupted = (resume or not overwrite) and clear_finished(target)
            if was_interrupted or not overwrite:
                return summary.warned(summary.of_store(reader.open(target), shown, started))
        check_output(target, overwrite, dry_run, [entry.path for entry in found.inputs], changes or [])

        home = scratch_folder(scratch)
        if dry_run:
            with (
                temporary_folder(home) as folder,
                _builder(found, Mirror(folder), folder, runner, progress) as builder,
            ):
                return summary.warned(summary.of_plan(builder.plan(folder), shown, target, started))

        with workspace(target, home) as stage:
            journal = Journal(stage, job, resume, progress)
            with _builder(found, Mirror(stage.folder), stage.scratch, runner, progress) as builder:
                built = builder.build(stage, journal, job)
                if isinstance(target, Path):  # something may have appeared there in the meantime
                    check_output(target, overwrite, False, [], [])
                with interrupts.publishing():
                    stage.publish()
                return summary.warned(summary.of_plan(built.plan, shown, target, started, built))


def identify(found: Found, target: Location) -> Conversion | None:
    """None for episodes or functions from Python, which cannot be told from others."""
    if found.episodes is not None or found.processors:
        return None
    return Conversion.of(found, target)


def changes_since(target: Location, job: Conversion) -> list[str] | None:
    """How a job differs from the one that made the store at `target`; None if that cannot be told."""
    if raw_manifest(target) is None:
        return None
    with contextlib.suppress(StoreError, ValueError), reader.open(target) as store:
        if earlier := Conversion.of_store(store):
            changes = list(earlier.changes(job, target))
            if not changes:
                store.check_files()
            return changes
    return None


def scratch_folder(scratch: PathArgument | None) -> Path | None:
    if scratch is None:
        return None
    folder = Path(scratch).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _builder(
    found: Found, mirror: Mirror, spool: Path, executor: Executor, progress: Progress
) -> Iterator[Builder]:
    with executor:
        executor.share(spool)
        with scan_sources(found, mirror, spool, executor, progress, only_looking=False) as (source, _):
            yield Builder(source, found, mirror, executor, progress)
