"""Converting a dataset's sources into the cache folder: once, and again when they change."""

import inspect
import os
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xxhash

from epistore.jobs.convert.reporting import summary
from epistore.jobs.convert.reuse.freshness import freshness
from epistore.jobs.convert.run import convert, identify
from epistore.jobs.inputs.opening import Found, Sources, find_sources
from epistore.schemas.errors import EpistoreError, StoreError
from epistore.schemas.failures.flags import shell_line
from epistore.schemas.options.base import flag
from epistore.schemas.version import __version__
from epistore.store.manifest import read_manifest
from epistore.store.remote.cache import bytes_setting, cache_folder
from epistore.store.remote.location import resolved
from epistore.store.shelf import LeasedStore, Shelf, lease

_DEFAULT_BYTES = 50 << 30
_DEFAULTS: dict[str, Any] = {
    "images": "lossless",
    "windows": False,
}  # nobody asked for a loss, and no dataset reads windows


def cached_store(sources: Sources, options: Mapping[str, Any]) -> LeasedStore:
    """The store of these sources. Of several processes that ask at once, one converts and the others wait.

    The conversion's warnings are raised each time, so that no run goes without them.
    """
    options = _DEFAULTS | dict(options)
    found = find_sources(sources, options.get("config"), _recipe_options(options))
    shelf = _shelf()
    request = _request(found)
    with shelf.turn(request):
        try:
            store = _up_to_date(shelf, request, found)
            return _converted(shelf, request, found, options) if store is None else store
        finally:
            shelf.tidy()


def _recipe_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the arguments that are `convert`'s own, such as `workers`."""
    own = inspect.signature(convert).parameters
    return {name: value for name, value in options.items() if name not in own}


def _shelf() -> Shelf:
    folder = cache_folder().resolve() / "epistore-stores"
    try:
        return Shelf(folder, bytes_setting("EPISTORE_CACHE_STORE_BYTES", _DEFAULT_BYTES))
    except OSError as error:
        remedy = "Set EPISTORE_CACHE_DIR to another folder, or run `epistore convert` and pass its store."
        raise StoreError(f"the cache cannot be written: {error.strerror}.", remedy, file=folder) from None


def _is_repeatable(found: Found) -> bool:
    """Episodes and functions from Python cannot be told from others."""
    return found.episodes is None and not found.processors


def _request(found: Found) -> str:
    if not _is_repeatable(found):
        return uuid.uuid4().hex
    places = [str(resolved(path)) for path in found.paths]
    return xxhash.xxh3_128_hexdigest(ascii((__version__, places, found.recipe.changed())).encode())


def _up_to_date(shelf: Shelf, request: str, found: Found) -> LeasedStore | None:
    for path in shelf.stores(request):
        held, job = lease(path), identify(found, path)
        if held and job and freshness(path, job).is_up_to_date:
            store = LeasedStore(path, read_manifest(path))
            report = summary.of_store(store, str(path), time.perf_counter())
            shelf.keep(path, report.bytes)
            summary.warned(report)
            return store
    return None


def _converted(shelf: Shelf, request: str, found: Found, options: Mapping[str, Any]) -> LeasedStore:
    path, held = shelf.add(request)
    try:
        report = convert(found.paths if found.episodes is None else found.episodes, path, **options)
        if _is_repeatable(found):
            shelf.keep(path, report.bytes)
        return LeasedStore(path, read_manifest(path))
    except EpistoreError as error:
        _offer_command(error, found, options)
        raise
    finally:
        del held  # a traceback would hold it, and with it what a failed conversion has written


def _offer_command(error: EpistoreError, found: Found, options: Mapping[str, Any]) -> None:
    """A dataset has no keywords for the flags that an error names, so the error ends with what to run."""
    given = {name: value for name, value in options.items() if name not in _DEFAULTS}
    names_flags = error.flags or "--" in error.remedy
    can_be_typed = found.paths and all(isinstance(value, str | Path) for value in given.values())
    if not (names_flags and can_be_typed):
        return
    words = ["epistore", "convert", *map(str, found.paths), "-o", "data.zarr"]
    for name, value in given.items():
        words += [flag(name), os.fspath(value)]
    how = "Convert it yourself" if error.flags else "Convert it yourself, adding the flags that it needs"
    error.sequels += [f"{how}, and give the dataset 'data.zarr':", f"  {shell_line([*words, *error.flags])}"]
    error.flags = []
