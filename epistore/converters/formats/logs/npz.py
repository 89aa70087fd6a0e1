"""NumPy's own files: .npz, and .npy. Arrays of objects are pickles, and are loaded as safely."""

import io
import math
import tokenize
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from epistore.converters.assembly.logs.source import scan_value, without_collection
from epistore.converters.containers import compression
from epistore.converters.containers.pickles.loading import load, warn_of_unread
from epistore.converters.formats.logs import imitation
from epistore.schemas.errors import DataError
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    start = compression.head(path)
    return start.startswith(npy.MAGIC_PREFIX) or (
        start.startswith(compression.ZIP) and b".npy" in start[:512]
    )


def scan(path: Path, context: ScanContext) -> Source:
    unread: set[str] = set()
    with without_collection():
        value, size = contents(compression.read_all(path), unread)
        is_packed = imitation.is_packed(value)
        source = scan_value(imitation.trajectories(value) if is_packed else value, path, "npz", size, context)
    if is_packed:
        source.account.note("The trajectories are parted at 'indices', as the imitation library saves them.")
    warn_of_unread(unread, path, source.account)
    return source


def contents(data: bytes, unread: set[str]) -> tuple[Any, int]:
    """The array or the dict of arrays, and its unpacked size."""
    if not data.startswith(compression.ZIP):
        return _array(data, unread), len(data)
    archive, arrays, size = compression.Zip(data), {}, 0
    for name in archive.names:
        try:
            arrays[name.removesuffix(".npy")] = _array(member := archive.read(name), unread)
        except DataError as error:
            raise error.at(field=name.removesuffix(".npy")) from None
        size += len(member)
    return arrays, size


def _array(data: bytes, unread: set[str]) -> Any:
    stream = io.BytesIO(data)
    try:
        header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of headers that Python 2 wrote
            shape, fortran, dtype = header(stream)
        if not dtype.hasobject:
            values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
            return values.reshape(shape, order="F" if fortran else "C")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise DataError(f"the array is cut off or damaged: {error}.", "Copy or save it again.") from None
    return load(data[stream.tell() :], unread)[0]
