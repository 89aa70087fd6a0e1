"""Scanning: from what the user named to one source, as the recipe wants it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from epistore.converters import registry
from epistore.converters.assembly.cameras.beside import scan_with_cameras, warn_of_unused_frames
from epistore.converters.assembly.timed import reporting
from epistore.converters.formats import iterable
from epistore.converters.formats.parts.bundles import Bundle
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.bundled import scan_with_bundles
from epistore.jobs.inputs.discover import Input, fingerprint, note_ignored
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.file_attributes import with_file_attributes
from epistore.jobs.inputs.folder_tasks import give_folder_tasks
from epistore.jobs.inputs.joining.across_files import check_no_doubles, continue_episodes
from epistore.jobs.inputs.joining.joined import Joined, join
from epistore.schemas.errors import DataError, StoreError, UnrelatedFile
from epistore.schemas.failures.full_disk import lack_of_space
from epistore.schemas.fields import without_returns
from epistore.schemas.options.base import as_typed, declared
from epistore.schemas.options.timed import TimedOptions
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import INHERITED, Recipe, flag
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.store import reader
from epistore.store.arrays.audit import check_sound

_WORTH_A_HELPER = 4 << 20  # bytes of input


def scan_inputs(
    inputs: Sequence[Input],
    account: Account,
    mirror: Mirror,
    context: ScanContext,
    executor: Executor,
    progress: Progress,
) -> Source:
    """`inputs` and `account` are from `discover`. URLs that are no stores have their copies in `mirror`."""
    scan_each = partial(_scan_all, context=context, executor=executor, progress=progress)
    results = scan_with_bundles(inputs, scan_each, context, executor, progress)
    inputs = list(results)
    parts = _readable(_without_linked(results, account), account, context.recipe)
    give_folder_tasks(parts, context.recipe, account)
    if any(format.cameras_beside for format in _formats_of(parts)):
        warn_of_unused_frames(account)
    note_ignored(account)
    _note_streams(parts, account)
    _note_equal_names(parts, account)
    _note_idle_options(parts, context.recipe, account)
    _note_changed_settings(parts, context, account)
    check_no_doubles(parts, inputs)
    joined = join(parts, context.recipe, account)
    return with_file_attributes(mirror.named_by_urls(continue_episodes(joined, inputs, context.recipe)))


def _readable(results: Mapping[Input, Source | DataError], account: Account, recipe: Recipe) -> list[Source]:
    """The sources among the results. Each error is raised, or its file is listed as ignored or skipped."""
    parts: list[Source] = []
    skipped: set[Bundle | None] = set()
    first_error = None
    for entry, result in results.items():
        if isinstance(result, Source):
            parts.append(result)
            account.extend(result.account)
            continue
        # Of all errors, the first that offers flags is the most useful.
        if first_error is None or (result.flags and not first_error.flags):
            first_error = result
        if isinstance(result, UnrelatedFile) and not entry.named:
            account.ignored.append(str(entry.path))
        elif not recipe.skip_bad:
            raise result
        else:
            result.episode = None  # it is the whole file that is skipped
            account.skip_or_raise(result, recipe)
            skipped.add(entry.bundle)
    if not parts:
        raise first_error or DataError("there is nothing to read.", "Check the paths.")
    skipped -= {entry.bundle for entry, result in results.items() if isinstance(result, Source)}
    gone_with_them = {str(file) for bundle in skipped if bundle for file in bundle.additions()}
    account.ignored = [path for path in account.ignored if path not in gone_with_them]
    return parts


def _without_linked(
    results: Mapping[Input, Source | DataError], account: Account
) -> dict[Input, Source | DataError]:
    """The arrays that another file links to can often be read as `hdf5` too, and would count twice."""
    linked, kept = _linked_files(results.values()), {}
    for entry, result in results.items():
        path = entry.path
        if _may_be_linked(path, entry.named) and path.resolve() in linked and not _is_own_part(path, result):
            if not isinstance(result, Source) or result.origins[0].format == "hdf5":
                account.note(f"{path} is read only through another file's links, and not as a recording.")
                continue
            advice = "If its steps are there twice, name only the file that links to it."
            account.warn("ambiguous", f"{path} is read by itself, and through a link. {advice}")
        kept[entry] = result
    return kept


def _is_own_part(path: Path, result: Source | DataError) -> bool:
    return isinstance(result, Source) and str(path) in result.account.companions


def _may_be_linked(path: Any, named: bool) -> bool:
    """Whether a file that was merely found may hold arrays for another."""
    return not named and isinstance(path, Path) and path.suffix.lower() in registry.HDF5


def _linked_files(results: Iterable[Source | DataError]) -> set[Path]:
    sources = [result for result in results if isinstance(result, Source)]
    return {Path(path).resolve() for source in sources for path in source.account.companions}


def _scan_all(
    inputs: Sequence[Input], context: ScanContext, executor: Executor, progress: Progress
) -> list[Source | DataError]:
    """Files are scanned side by side. A folder, a lone file or one with slow rows gets all the workers."""
    if executor.is_cluster:
        progress.start("Scanning", len(inputs), "files")
        return executor.map(
            _scan_input, replace(context, runner=executor.map), inputs, lambda *_: progress.advance(1)
        )

    def run(function: Any, shared: Any, items: Sequence[Any]) -> list[Any]:
        executor.expect(len(items) // 4)
        if len(items) <= 1:
            return executor.map(function, shared, items)
        progress.start("Reading", len(items), "batches")
        return executor.map(function, shared, items, lambda *_: progress.advance(1))

    files = [entry for entry in inputs if isinstance(entry.path, Path) and entry.path.is_file()]
    if len(inputs) == 1 or registry.by_rows(context.recipe):
        files = []
    size = sum(entry.path.stat().st_size for entry in files)
    executor.expect(max(size // _WORTH_A_HELPER, len(files) // 16))
    progress.start("Scanning", max(1, len(files)), "files")
    results = executor.map(_scan_input, context, files, lambda *_: progress.advance(1))
    found = dict(zip(files, results, strict=True))
    own = replace(context, runner=run)
    return [found[entry] if entry in found else _scan_input(own, entry) for entry in inputs]


def _formats_of(parts: Sequence[Source]) -> list[registry.Format]:
    read = {part.origins[0].format for part in parts if not isinstance(part, reader.Store)}
    return [format for name, format in registry.formats().items() if name in read]


def _aligned(parts: Sequence[Source]) -> list[Origin]:
    """The recordings whose streams this scan has aligned."""
    origins = [origin for part in parts if not isinstance(part, reader.Store) for origin in part.origins]
    return [origin for origin in origins if reporting.MEASURES in origin.metadata]


def _note_streams(parts: Sequence[Source], account: Account) -> None:
    for sentence in reporting.summary(_aligned(parts)):
        account.note(sentence)


def _note_equal_names(parts: Sequence[Source], account: Account) -> None:
    """`d4rl` cannot name episodes after their files, since earlier stores are verified by its names."""
    if len(parts) < 2 or any(isinstance(part, reader.Store) for part in parts):
        return
    if all(part.origins[0].format == "d4rl" and len(part.episodes) == 1 for part in parts):
        account.note("Every episode is named episode_0. With --format hdf5, each has the name of its file.")


def _note_idle_options(parts: Sequence[Source], recipe: Recipe, account: Account) -> None:
    formats = registry.formats()
    used = {option for format in _formats_of(parts) for option in declared(format.group)}
    if recipe.resample:
        used.add("fps")
    if recipe.edits:
        used.add("encoding")
    if _aligned(parts):
        used |= declared(TimedOptions).keys() - {"clock"}
    owned = {name: own for format in formats.values() for name, own in declared(format.group).items()}
    owned |= declared(TimedOptions)
    for name in sorted(recipe.changed().keys() & owned.keys() - used):
        if not owned[name].for_any_source:
            account.note(f"{flag(name)} changes nothing: it is for other formats.")


def _note_changed_settings(parts: Sequence[Source], context: ScanContext, account: Account) -> None:
    for store in (part for part in parts if isinstance(part, reader.Store) and not context.only_looking):
        for name in INHERITED:
            before, now = getattr(store.manifest.recipe, name), getattr(context.recipe, name)
            if before not in (now, ()):
                old, new = as_typed(name, before), as_typed(name, now, unset="none")
                account.note(f"{store.label} had {flag(name)} {old}, and this store has {new}.")


def scan_episodes(episodes: Iterable[Any], context: ScanContext) -> Joined:
    if format := registry.by_rows(context.recipe):
        source = format.scan_items(episodes, context)
    else:
        source = iterable.spool_episodes(episodes, context, Origin(iterable.LABEL, "iterable"))
    return join([source], context.recipe, source.account)


def _scan_input(context: ScanContext, entry: Input) -> Source | DataError:
    """Errors that the caller may go on after are returned. Others are raised, which stops the scan."""
    try:
        return _open(entry.path, entry.walked, context)
    except OSError as error:
        if error.filename is None or Path(error.filename).is_relative_to(context.scratch):
            raise
        failure = DataError(f"cannot be read: {error.strerror}.", "Check the file and its permissions.")
    except DataError as error:
        if lack_of_space(error):  # no fault of the file's, so it is never skipped
            raise
        failure = error
    is_unrelated = isinstance(failure, UnrelatedFile) and not entry.named
    if context.recipe.skip_bad or is_unrelated or _may_be_linked(entry.path, entry.named):
        return failure.at(file=entry.path)
    raise failure.at(file=entry.path)


def _open(path: Path, found_in: Path | None, context: ScanContext) -> Source:
    if reader.is_store(path):
        try:
            store = reader.open(path)
            if not context.only_looking:
                check_sound(store.tree)
        except StoreError as error:
            raise DataError(error.cause, error.remedy) from None
        store.fields = without_returns(store.fields)
        store.account.findings += store.manifest.inherited_findings
        return store
    size, _, digest = fingerprint(path)
    format = registry.format_of(path, registry.implied(context.recipe))
    try:
        if format.cameras_beside and path.is_file():
            source = scan_with_cameras(format.scan, path, found_in or path.parent, context)
        else:
            source = format.scan(path, context)
    except DataError as error:
        source = registry.scan_refused(path, context, error)
    source.origins = [msgspec.structs.replace(source.origins[0], size=size, fingerprint=digest)]
    return source
