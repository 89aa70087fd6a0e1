"""The one way in, for every command: `find_sources`, and then `open_sources`."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from epistore.converters.formats.iterable import is_frame
from epistore.jobs.advice.files import add_contents, named_folder_format, named_format
from epistore.jobs.advice.rehearsal import Rehearsal, keep_configured
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs import scan
from epistore.jobs.inputs.discover import Input, PathArgument, discover
from epistore.jobs.inputs.downloads import Download, Mirror, find_downloads
from epistore.jobs.inputs.inheritance import inherited_options
from epistore.jobs.inputs.recipes import RecipeArgument, read_options, take_functions
from epistore.jobs.transforms.episodes.unreadable import find_unreadable
from epistore.jobs.transforms.function.run import RunFunction
from epistore.jobs.transforms.pipeline import apply_recipe
from epistore.schemas.errors import DataError, EpistoreError, UnrelatedFile, UsageError
from epistore.schemas.findings import Skipped
from epistore.schemas.limits import MAX_REHEARSAL_SECONDS
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, ScanContext, Source
from epistore.store import reader
from epistore.store.remote.location import Location, Remote, locate
from epistore.store.writing.temporary import temporary_folder

Paths = PathArgument | reader.Store | Iterable[PathArgument | reader.Store]
Sources = Paths | Iterable[Mapping[str, Any]]
_PATH_TYPES = (str, os.PathLike, reader.Store, Remote)
_MOST_REHEARSED_BYTES = 256 << 20


@dataclass(frozen=True)
class Found:
    """What the user named, before any recording is read."""

    recipe: Recipe
    paths: Sequence[Any]  # as they were named
    inputs: Sequence[Input]  # the files, datasets and stores that need no download
    downloads: Sequence[Download]
    account: Account
    episodes: Iterable[Any] | None  # from Python, in place of paths
    processors: Mapping[str, Any]  # the caller's functions, which a recipe cannot hold
    is_plain_store: bool  # one store, and no option that would change it
    given: frozenset[str]  # the options that came as flags or keywords, and not from a recipe

    @property
    def scan_functions(self) -> dict[str, Any]:
        """Those that formats may call."""
        return {name: own for name, own in self.processors.items() if name != self.recipe.transform}

    def transform(self, executor: Executor, scratch: Path, progress: Progress) -> RunFunction | None:
        """The caller's `transform=`, for `apply_recipe`."""
        if self.recipe.transform is None:
            return None
        return RunFunction(self.processors[self.recipe.transform], executor, scratch, progress)


class Opened(NamedTuple):
    """A source as its recipe wants it, and the places that it is read from."""

    source: Source
    recipe: Recipe
    paths: list[Location]
    scanned: Source  # before the recipe's filters and edits


def find_sources(
    sources: Sources, config: RecipeArgument, options: Mapping[str, Any], *, as_converted: bool = False
) -> Found:
    """Finds the files, and makes the recipe: `options` over `config` over the stores among the sources.

    With `as_converted`, `config` is the recipe of a finished store, which has inherited all that it should.
    """
    options, processors = take_functions(options)
    given = read_options(config, options)
    paths, episodes = _paths_or_episodes(sources)
    downloads = find_downloads(map(locate, paths))
    urls = {download.url for download in downloads}
    at_hand = [path for path in paths if locate(path) not in urls]

    own = given.without_inherited()
    _require_function(own.transform, processors)
    inputs: list[Input] = []
    account = Account()
    if episodes is None and (at_hand or not downloads):
        try:
            inputs = discover(at_hand, own, account)
        except DataError as error:
            raise named_folder_format(error) or error from None
    recipe = given.recipe({} if as_converted else inherited_options(inputs, own))
    if recipe.edits is not None and not as_converted:  # a finished store has the rows that it was made by
        from epistore.converters.edits_file import read_edits  # which loads polars

        edits = read_edits(os.fspath(recipe.edits), account, recipe.encoding)
        recipe = msgspec.structs.replace(recipe, edits=edits)
    is_one_store = len(inputs) == 1 and not downloads and reader.is_store(inputs[0].path)
    is_plain_store = is_one_store and not as_converted and own == Recipe() and not given.sets_inherited
    flags = frozenset(name for name, value in options.items() if value is not None)
    return Found(recipe, paths, inputs, downloads, account, episodes, processors, is_plain_store, flags)


@contextlib.contextmanager
def scan_sources(
    found: Found, mirror: Mirror, spool: Path, executor: Executor, progress: Progress, *, only_looking: bool
) -> Iterator[tuple[Source, Sequence[Input]]]:
    """Downloads and scans. Gives all episodes as one source, for `apply_recipe`, and its inputs."""
    inputs, account, recipe = found.inputs, found.account, found.recipe
    is_alone = len(found.paths) == 1 and not recipe.listed_sources()
    with mirror, _advising(found, mirror):
        mirror.fetch(found.downloads, executor, progress, recipe if is_alone else None)
        context = ScanContext(
            recipe,
            spool,
            only_looking=only_looking,
            processors=found.scan_functions,
            is_partial=mirror.is_partial,
        )
        if found.downloads:  # their copies could not be looked at before
            account = Account()
            inputs = discover(mirror.at_hand(found.paths), found.recipe, account)
        if found.episodes is None:
            source = scan.scan_inputs(inputs, account, mirror, context, executor, progress)
        else:
            source = scan.scan_episodes(found.episodes, context)
        with contextlib.closing(source):
            yield source, inputs


@contextlib.contextmanager
def _advising(found: Found, mirror: Mirror) -> Iterator[None]:
    """Completes the errors of a scan, and of what is done with its source."""
    started = time.monotonic()
    try:
        yield
    except EpistoreError as error:
        if isinstance(error, DataError) and (better := named_format(error, found.paths)):
            raise better from None
        if isinstance(error, UnrelatedFile):
            add_contents(error)
        was_quick = time.monotonic() - started < MAX_REHEARSAL_SECONDS
        if was_quick and found.episodes is None:
            Rehearsal(partial(_opened_again, found, mirror)).complete(error, found.recipe)
        keep_configured(error, found.recipe, found.given)
        raise


@contextlib.contextmanager
def _opened_again(found: Found, mirror: Mirror, recipe: Recipe, progress: Progress) -> Iterator[Source]:
    """The same paths by another recipe. Only a small source's rows are read, for `--skip-bad`."""
    account = Account()
    inputs = discover(mirror.at_hand(found.paths), recipe, account)
    with temporary_folder() as scratch, Executor(1) as executor:

        def unreadable(source: Source) -> dict[int, Skipped]:
            size = source.episodes.steps * sum(field.row_bytes for field in source.fields.values())
            return find_unreadable(executor, source) if size <= _MOST_REHEARSED_BYTES else {}

        context = ScanContext(
            recipe, scratch, only_looking=True, processors=found.scan_functions, is_partial=mirror.is_partial
        )
        source = scan.scan_inputs(inputs, account, mirror, context, executor, progress)
        with contextlib.closing(source):
            yield apply_recipe(source, recipe, unreadable)


@contextlib.contextmanager
def open_sources(found: Found, workers: int | None, progress: Progress) -> Iterator[Opened]:
    """The source that `convert` would store. A plain store is opened as it is."""
    if found.is_plain_store:
        with reader.open(found.inputs[0].path) as store:
            yield Opened(store, store.manifest.recipe, [found.inputs[0].path], store)
        return
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(temporary_folder())
        with Executor(workers) as executor:
            scanning = scan_sources(found, Mirror(scratch), scratch, executor, progress, only_looking=True)
            scanned, inputs = stack.enter_context(scanning)
            function = found.transform(executor, scratch, progress)
            source = apply_recipe(scanned, found.recipe, partial(find_unreadable, executor), function)
        yield Opened(source, found.recipe, [entry.path for entry in inputs], scanned)


def _require_function(name: str | None, functions: Mapping[str, Any]) -> None:
    if name is not None and name not in functions:
        raise UsageError(
            f"the recipe has the transform '{name}', but no store or file can hold a function.",
            "Make this call in Python, and pass the function itself as transform=.",
        )


def _paths_or_episodes(sources: Any) -> tuple[list[Any], Iterable[Any] | None]:
    if isinstance(sources, _PATH_TYPES) or is_frame(sources):
        sources = [sources]
    if isinstance(sources, Mapping) or not isinstance(sources, Iterable):
        cause = f"sources must be paths or an iterable of episodes, but is a {type(sources).__name__}."
        raise UsageError(cause, "Put a single episode in a list.")
    items = iter(sources)
    first = list(itertools.islice(items, 1))
    if first and not isinstance(first[0], _PATH_TYPES):
        return [], itertools.chain(first, items)
    paths = [item.path if isinstance(item, reader.Store) else item for item in (*first, *items)]
    if not all(isinstance(path, _PATH_TYPES) for path in paths):
        remedy = "Convert the episodes first, then merge the stores."
        raise UsageError("sources mixes paths with episodes.", remedy)
    return paths, None
