"""Putting a finished file into a tree, on disk or in a bucket."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from epistore.schemas.failures import interrupts
from epistore.store.remote.location import Location, Remote


def draft(root: Location, name: str) -> Path:
    """An empty file to write `name` in. Two runs of one task, as after a retry, never share it."""
    if isinstance(root, Remote):
        descriptor, path = tempfile.mkstemp(prefix="epistore-")
        os.close(descriptor)
        return Path(path)
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (file := root / f"{name}.{uuid.uuid4().hex[:12]}.draft").touch()
    return file


def place(file: Path, root: Location, name: str) -> None:
    if isinstance(root, Path):
        file.replace(root / name)
        return
    try:
        (root / name).write_bytes(file)
    finally:
        file.unlink()


def flush(path: Location) -> None:
    if isinstance(path, Path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def create(path: Location, data: bytes) -> None:
    """Raises FileExistsError rather than replace a file on disk."""
    if isinstance(path, Remote):
        path.write_bytes(data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which becomes `path` unless the block fails. Readers never see half a file."""
    # Not `tempfile`, nor the libraries built on it: its files are private whatever the umask.
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def clear_partials(folder: Path) -> None:
    """Removes what kills left of `replacing`, in a tree that no other job writes to."""
    for partial in folder.rglob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink(missing_ok=True)


def replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(data)


def commit(path: Location, data: bytes) -> None:
    """The file appears whole or not at all, and lasts."""
    interrupts.check()
    if isinstance(path, Remote):
        try:
            path.write_bytes(data, "create")
        except FileExistsError:  # it may be ours, if a reply was lost and the request made again
            if path.read_bytes() != data:
                raise
        return
    with replacing(path) as partial:
        partial.write_bytes(data)
        flush(partial)
    flush(path.parent)
