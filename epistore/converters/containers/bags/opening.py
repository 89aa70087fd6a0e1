"""From a path to the `BagFile` that reads it."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

import zstandard

from epistore.converters.containers.bags import mcap, ros1, sqlite
from epistore.converters.containers.bags.base import BagFile, damaged
from epistore.schemas.errors import DataError
from epistore.schemas.limits import FREE_EXPANSION_BYTES, MAX_CHUNK_BYTES, MAX_EXPANSION
from epistore.schemas.wording import byte_size

ZSTD = b"\x28\xb5\x2f\xfd"
_PIECE = 1 << 20
_READERS: dict[bytes, Callable[[Path], BagFile]] = {
    mcap.MAGIC: mcap.McapFile,
    ros1.MAGIC: ros1.Ros1File,
    sqlite.MAGIC: sqlite.SqliteFile,
}


def open_file(path: Path, scratch: Path) -> BagFile:
    """A file that cannot be read where it is gets a copy in `scratch`."""
    if _start(path).startswith(ZSTD):
        path = _unpacked(path, scratch)
    log = path.with_name(f"{path.name}-wal")
    if log.is_file() and log.stat().st_size:
        path = _with_log(path, log, scratch)
    start = _start(path)
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            return reader(path)
    cause = f"this is no MCAP file, db3 file or ROS 1 bag of version 2.0: it starts with {start!r}."
    raise DataError(cause, "Check that it is the right file.")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _unpacked(path: Path, scratch: Path) -> Path:
    """Of a file that is cut off, the start. Its reader then finds that the end is missing."""
    copy = Path(tempfile.mkdtemp(dir=scratch)) / "unpacked"
    most = max(FREE_EXPANSION_BYTES, path.stat().st_size * MAX_EXPANSION)
    with path.open("rb") as packed, copy.open("wb") as file:
        stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        try:
            while piece := stream.read(_PIECE):
                file.write(piece)
                if file.tell() > most:
                    raise damaged(f"it unpacks to over {MAX_EXPANSION:,} times its size")
        except zstandard.ZstdError as error:
            raise damaged(error) from None
    if not copy.stat().st_size:
        raise damaged("it ends before its first whole block")
    return copy


def _with_log(path: Path, log: Path, scratch: Path) -> Path:
    """A database together with the messages that a killed recorder left in its write-ahead log."""
    copy = Path(tempfile.mkdtemp(dir=scratch)) / "merged"
    shutil.copyfile(path, copy)
    shutil.copyfile(log, f"{copy}-wal")
    try:
        with contextlib.closing(sqlite3.connect(copy)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise damaged(error) from None
    return copy


def unpacked_message(data: memoryview) -> memoryview:
    try:
        if zstandard.frame_content_size(data) > MAX_CHUNK_BYTES:
            raise damaged(f"a message unpacks to more than {byte_size(MAX_CHUNK_BYTES)}")
        return memoryview(zstandard.decompress(data, MAX_CHUNK_BYTES))
    except zstandard.ZstdError as error:
        raise damaged(error) from None
