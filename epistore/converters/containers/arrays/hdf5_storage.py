"""Where the rows of an HDF5 dataset lie. Absent rows read as zeros, so they have to be looked for."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from h5py import h5d, h5f, h5l, h5o

from epistore.schemas.errors import DataError
from epistore.schemas.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_NESTING
from epistore.schemas.wording import byte_size

Rows = tuple[int, int]  # the first, and one past the last


class Storage(NamedTuple):
    absent: tuple[Rows, ...] = ()  # rows that were never written, wholly or in part
    files: tuple[str, ...] = ()  # further files that hold its rows


class BrokenLink(DataError):
    """Another file, in which some of the data should lie, does not give it."""

    target: str


def _broken_link(target: Path, cause: str, remedy: str = "Put that file back beside this one.") -> BrokenLink:
    error = BrokenLink(cause, remedy)
    error.target = str(target)
    return error


def file_of(node: Any) -> str:
    """The file that a low-level group or dataset is in, which an external link may have led to."""
    return os.fsdecode(h5f.get_name(node))


def open_member(parent: Any, name: bytes) -> Any:
    """A low-level group or dataset. If an external link leads nowhere, the error names its file."""
    try:
        return h5o.open(parent, name)
    except (KeyError, OSError):
        if not parent.links.exists(name) or parent.links.get_info(name).type != h5l.TYPE_EXTERNAL:
            raise
    file_name, inner = map(os.fsdecode, parent.links.get_val(name))
    target = _find(file_name, parent)
    state = f"does not give '{inner}'" if target.exists() else "is missing"
    raise _broken_link(target, f"'{os.fsdecode(name)}' is a link to {file_name}, which {state}.")


def storage_of(dataset: Any, shape: tuple[int, ...] | None, depth: int = 0) -> Storage:
    """What is absent from a low-level dataset of that shape, and which other files it needs."""
    if not shape or not math.prod(shape):
        return Storage()
    settings = dataset.get_create_plist()
    if settings.get_layout() == h5d.VIRTUAL:
        return _virtual(dataset, depth)
    size = math.prod(shape) * dataset.get_type().get_size()
    if settings.get_external_count():
        return Storage(files=_raw_files(dataset, size))
    if size > FREE_EXPANSION_BYTES and size > MAX_EXPANSION * (stored := dataset.get_storage_size()):
        raise DataError(
            f"it declares {byte_size(size)} but holds {byte_size(stored)}, past the limit of "
            f"{MAX_EXPANSION:,} to 1.",
            "The array was sized but never filled: record it again.",
        )
    if settings.get_layout() == h5d.CHUNKED:
        return Storage(_absent_chunks(dataset, shape, settings.get_chunk()))
    return Storage() if dataset.get_storage_size() else Storage(((0, shape[0]),))


def _absent_chunks(dataset: Any, shape: tuple[int, ...], chunk: tuple[int, ...]) -> tuple[Rows, ...]:
    grid = [-(-size // side) for size, side in zip(shape, chunk, strict=True)]
    if dataset.get_num_chunks() >= math.prod(grid):
        return ()
    written: Counter[int] = Counter()  # chunks, by their first row
    dataset.chunk_iter(lambda found: written.update(found.chunk_offset[:1]))
    whole = [(row, row + chunk[0]) for row, count in written.items() if count == math.prod(grid[1:])]
    return _gaps(whole, shape[0])


def _gaps(present: Iterable[Rows], length: int) -> tuple[Rows, ...]:
    gaps, reached = [], 0
    for start, stop in sorted([*present, (length, length)]):
        if reached < min(start, length):
            gaps.append((reached, min(start, length)))
        reached = max(reached, stop)
    return tuple(gaps)


def _virtual(dataset: Any, depth: int) -> Storage:
    if depth >= MAX_NESTING:
        raise DataError("its virtual datasets refer to each other without end.", "Write it again.")
    files: list[str] = []
    mapped: list[Rows] = []
    absent: list[Rows] = []
    for part in h5py.Dataset(dataset).virtual_sources():
        path = Path(file_of(dataset)) if part.file_name == "." else _find(part.file_name, dataset)
        if not path.exists():
            raise _broken_link(path, f"its rows lie in {part.file_name}, which is missing.")
        with h5py.File(path, "r") as file:
            source = file.get(part.dset_name)
            if not isinstance(source, h5py.Dataset):
                raise _broken_link(path, f"its rows lie in {path.name}, which lacks '{part.dset_name}'.")
            inner = storage_of(source.id, source.shape, depth + 1)
            files += [str(path), file_of(source.id), *inner.files]
            first, stop = _selected_rows(part.vspace, dataset.shape[0])
            source_first, source_stop = _selected_rows(part.src_space, source.shape[0] if source.shape else 1)
        mapped.append((first, stop))
        if stop - first == source_stop - source_first:  # row for row, so the source's gaps are this one's
            shift = first - source_first
            absent += [(max(a + shift, first), min(b + shift, stop)) for a, b in inner.absent]
    absent += _gaps(mapped, dataset.shape[0])
    return Storage(tuple(sorted((a, b) for a, b in absent if a < b)), tuple(dict.fromkeys(files)))


def _selected_rows(space: Any, length: int) -> Rows:
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return 0, length
    first, last = space.get_select_bounds()
    return first[0], min(last[0] + 1, length)


def _raw_files(dataset: Any, size: int) -> tuple[str, ...]:
    """External storage: plain bytes, which HDF5 seeks from the working folder unless it is told another."""
    folder = Path(os.fsdecode(dataset.get_access_plist().get_efile_prefix() or b""))
    files = []
    for name, offset, room in h5py.Dataset(dataset).external:
        path, needed = (folder / name).absolute(), min(room, size)
        if needed and not path.is_file():
            remedy = "Put that file back. If it lies beside this one, set HDF5_EXTFILE_PREFIX='${ORIGIN}'."
            raise _broken_link(path, f"its rows lie in {path}, which is missing.", remedy)
        if needed and path.stat().st_size < offset + needed:
            raise _broken_link(path, f"its rows lie in {path}, which is cut short.", "Copy that file again.")
        files.append(str(path))
        size -= needed
    return tuple(files)


def _find(name: str, node: Any) -> Path:
    """The file that HDF5 takes `name` for, or where it should be: beside the file of `node`."""
    own, named = Path(file_of(node)), Path(name)
    relative = named.name if named.is_absolute() else name
    places = [own.parent / named, own.parent / relative, Path(relative), own.resolve().parent / relative]
    return next((place.absolute() for place in places if place.exists()), own.parent / relative)
