"""`convert`: scan, plan, write, commit."""

import contextlib
import itertools
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from epistore.jobs.convert import summary
from epistore.jobs.convert.builder import Builder
from epistore.jobs.convert.identity import Conversion
from epistore.jobs.convert.journal import Journal
from epistore.jobs.convert.workspace import check_output, clear_finished, workspace
from epistore.jobs.executors import make_executor
from epistore.jobs.inputs import scan
from epistore.jobs.inputs.discover import Input, PathArgument, discover, fingerprint
from epistore.jobs.inputs.downloads import Mirror, find_downloads
from epistore.jobs.inputs.recipes import RecipeArgument, make_recipe, take_processors
from epistore.jobs.transforms import pipeline
from epistore.schemas.errors import DataError, StoreError, UsageError
from epistore.schemas.progress import Progress
from epistore.schemas.reports import ConvertReport
from epistore.schemas.source import Account, Origin, ScanContext
from epistore.store import reader
from epistore.store.manifest import raw_manifest
from epistore.store.paths import JOB_ARRAY
from epistore.store.remote.location import Location, Remote, locate, resolved
from epistore.store.staging import Staging, recover


def convert(
    sources: PathArgument
    | reader.Store
    | Iterable[PathArgument | reader.Store]
    | Iterable[Mapping[str, Any]],
    output: PathArgument,
    *,
    config: RecipeArgument = None,
    workers: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    executor: str = "local",
    address: str | None = None,
    scratch: PathArgument | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> ConvertReport:
    """Converts files, folders, globs, URLs or an iterable of `{field: array}` episodes into a store.

    `options` are the fields of `Recipe`, which are the command's flags, and go over `config`, a recipe
    or a recipe file. Findings and skipped episodes are in the report, and raise an `EpistoreWarning`.
    """
    started, (options, processors) = time.perf_counter(), take_processors(options)
    if not os.fspath(output):
        raise UsageError("the output is empty.", "Name a folder.")
    target, shown, progress = resolved(output), str(locate(output)), progress or Progress()
    paths, episodes = _paths_or_episodes(sources)
    recipe, runner = make_recipe(config, options, paths), make_executor(executor, workers, address)
    recover(target)
    downloads, inputs, account = find_downloads(map(locate, paths)), list[Input](), Account()
    urls = {download.url for download in downloads}
    at_hand = [path for path in paths if locate(path) not in urls]
    if episodes is None and (at_hand or not downloads):
        inputs = discover(at_hand, recipe, account)
    job = Conversion.of(recipe, inputs, downloads, target) if episodes is None and not processors else None
    changes = _changes(target, job) if job and not dry_run else None
    if changes == [] and (not overwrite or (resume and clear_finished(target))):
        clear_finished(target)
        return summary.of_store(reader.open(target), shown, started)
    check_output(target, overwrite, dry_run, [entry.path for entry in inputs], changes or [])

    with _place(target, scratch, dry_run) as (stage, folder, spool), contextlib.ExitStack() as stack:
        journal, mirror = Journal(stage, job, resume, progress) if stage else None, Mirror(folder)
        stack.enter_context(runner).share(spool)
        context = ScanContext(recipe, spool, processors=processors)
        if episodes is None:
            stack.enter_context(mirror).fetch(downloads, runner, progress)
            found = inputs
            if downloads:  # their copies could not be looked at before
                account = Account()
                found = discover(mirror.at_hand(paths), recipe, account)
            source = scan.scan_inputs(found, account, mirror, context, runner, progress)
        else:
            source = scan.scan_episodes(episodes, context)
        stack.callback(source.close)
        pipeline.choose_episodes(source, recipe)
        builder = Builder(source, recipe, runner, progress)
        if stage is None or journal is None:
            return summary.warned(summary.of_plan(builder.plan(spool), shown, target, started))
        own_files = (path for path in source.account.companions if mirror.as_urls(path) == path)
        job = job and job.with_companions(own_files, target)
        built = builder.build(stage, journal, job, lambda: _check_unchanged(source.origins, inputs))
        if isinstance(target, Path):
            check_output(target, overwrite, False, [], [])
        stage.publish()
        return summary.warned(summary.of_plan(built.plan, shown, target, started, built))


def _paths_or_episodes(sources: Any) -> tuple[list[Any], Iterable[Any] | None]:
    kinds = str, os.PathLike, reader.Store, Remote
    if isinstance(sources, kinds):
        sources = [sources]
    if isinstance(sources, Mapping) or not isinstance(sources, Iterable):
        cause = f"sources must be paths or an iterable of episodes, but is a {type(sources).__name__}."
        raise UsageError(cause, "Put a single episode in a list.")
    items = iter(sources)
    first = list(itertools.islice(items, 1))
    if first and not isinstance(first[0], kinds):
        return [], itertools.chain(first, items)
    paths = [item.path if isinstance(item, reader.Store) else item for item in (*first, *items)]
    if not all(isinstance(path, kinds) for path in paths):
        raise UsageError(
            "sources mixes paths with episodes.", "Convert the episodes first, then merge the stores."
        )
    return paths, None


def _changes(target: Location, job: Conversion) -> list[str] | None:
    """How a job differs from the one that made the store at `target`; None if that cannot be told."""
    if raw_manifest(target) is None:
        return None
    with contextlib.suppress(StoreError, ValueError), reader.open(target) as store:
        if earlier := msgspec.convert(json.loads(store.tree.load(JOB_ARRAY)[0]), Conversion | None):
            changes = list(earlier.changes(job, target))
            if not changes:
                store.check_files()
            return changes
    return None


@contextlib.contextmanager
def _place(
    target: Location, scratch: PathArgument | None, dry_run: bool
) -> Iterator[tuple[Staging | None, Path, Path]]:
    """The staging area, which a dry run has none of; a folder for downloads; and one to spool to."""
    home = None if scratch is None else Path(scratch).expanduser().resolve()
    if home is not None:
        home.mkdir(parents=True, exist_ok=True)
    if dry_run:
        with tempfile.TemporaryDirectory(prefix="epistore-", dir=home) as folder:
            yield None, Path(folder), Path(folder)
        return
    with workspace(target, home) as stage:
        yield stage, stage.folder, stage.scratch


def _check_unchanged(origins: Sequence[Origin], inputs: Sequence[Input]) -> None:
    read = {str(entry.path) for entry in inputs if not reader.is_store(entry.path)}
    scanned = {(origin.path, origin.fingerprint) for origin in origins}
    for path in sorted(read & {origin.path for origin in origins}):
        if (path, fingerprint(Path(path))[2]) not in scanned:
            remedy = "Convert again when nothing is writing to it."
            raise DataError("the source changed during the conversion.", remedy, file=path)
