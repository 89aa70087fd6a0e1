"""From whatever a dataset is given as its data to an open store."""

import glob
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from epistore.schemas.errors import StoreError, UsageError
from epistore.store import reader
from epistore.store.reader import Store
from epistore.store.remote.hub.urls import advice_for
from epistore.store.remote.location import Remote, locate

Place = Store | str | PathLike[str]
StoreArgument = Place | Iterable[Place] | Iterable[Mapping[str, Any]]


def as_store(source: StoreArgument, verify: bool = False, options: Mapping[str, Any] | None = None) -> Store:
    """A store is read in place. Anything else, or anything with `convert`'s `options`, is converted first.

    An open store that does not verify is left as it is, and a second reader of it is made.
    """
    if isinstance(source, list | tuple) and len(source) == 1 and is_place(source[0]):
        source = source[0]
    if not is_place(source) and (isinstance(source, bytes | Mapping) or not np.iterable(source)):
        remedy = "Pass a store, the path of any dataset, or a list of paths or of episodes."
        raise UsageError(f"the dataset's source is a {type(source).__name__}.", remedy)
    store = None if options else _as_it_is(source, verify)
    if store is None:
        from epistore.jobs.convert.reuse.cached import cached_store

        store = cached_store(source, options or {})
    if verify and not store.files.verifies:
        return type(store)(store.path, store.manifest, verify=True)
    return store


def is_place(source: Any) -> bool:
    return isinstance(source, Store | str | PathLike | Remote)


def _as_it_is(source: Any, verify: bool) -> Store | None:
    """None for what has to be converted. A damaged store, or a path to nothing, is an error."""
    if isinstance(source, Store):
        return source
    if not is_place(source):
        return None
    try:
        return reader.open(source, verify=verify)
    except StoreError as error:
        place = locate(source)
        is_absent = isinstance(place, Path) and not place.exists() and not glob.has_magic(str(place))
        if is_absent:
            error.remedy = f"{error.remedy} {advice_for(str(source))}".strip()
        if is_absent or reader.is_store(place):
            raise
        return None
