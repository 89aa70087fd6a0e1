"""What a file holds, whether or not it can be read as episodes."""

import contextlib
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.keys.guessing import Held
from epistore.converters.containers import compression, json_text
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.pickles.inert import plain
from epistore.converters.containers.pickles.loading import load
from epistore.converters.containers.values import SEQUENCES, outline, text_of
from epistore.converters.formats.logs import npz, pickle
from epistore.schemas.errors import DataError

_MOST_PARSED_BYTES = 64 << 20
_MOST_ENTRIES = 200
_MOST_LEVELS = 6


def contents_of(path: Path) -> list[Held]:
    """The first arrays of an HDF5, NumPy, pickle or JSON file. Empty for others, and for damaged ones."""
    try:
        if hdf5.is_hdf5(path):
            return _datasets(path)
        if path.stat().st_size > _MOST_PARSED_BYTES:
            return []
        return list(islice(_entries(_parsed(path), "", ()), _MOST_ENTRIES))
    except (DataError, OSError):
        return []


def _datasets(path: Path) -> list[Held]:
    with contextlib.closing(hdf5.LazyFile(path)) as file, hdf5.translated_errors():
        nodes = file.walk()
    return [Held(node.path, str(node.dtype), node.shape or ()) for node in nodes if node.dtype is not None]


def _parsed(path: Path) -> Any:
    data = compression.read_all(path)
    if npz.detect(path):
        return npz.contents(data, set())[0]
    if pickle.detect(path):
        return load(data, set())[0]
    return json_text.parse(data)


def _entries(value: Any, name: str, outer: tuple[int, ...]) -> Iterator[Held]:
    """The first item of a list stands for all. `outer` are the lengths of the lists around the value."""
    value = plain(value)
    may_descend = name.count("/") + len(outer) < _MOST_LEVELS
    is_list = isinstance(value, SEQUENCES) or (isinstance(value, np.ndarray) and value.dtype == object)
    if isinstance(value, Mapping) and value and may_descend:
        for key, item in islice(value.items(), _MOST_ENTRIES):
            yield from _entries(item, f"{name}/{text_of(key)}", outer)
    elif is_list and may_descend and isinstance(outline(value).leaf, Mapping) and len(value):
        yield from _entries(next(iter(value)), name, (*outer, len(value)))
    else:
        shape, leaf = outline(value)
        dtype = "text" if isinstance(leaf, str) else str(getattr(leaf, "dtype", type(leaf).__name__))
        yield Held(name.removeprefix("/") or "(the whole file)", dtype, (*outer, *shape))
