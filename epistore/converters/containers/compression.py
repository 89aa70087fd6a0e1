"""Files with gzip, bz2 or xz around them, known by their first bytes."""

import bz2
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from epistore.converters.containers.budget import Budget
from epistore.schemas.errors import DataError

_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_PIECE = 1 << 22
ZIP = b"PK\x03\x04"
PARQUET = b"PAR1"


@contextlib.contextmanager
def unpacking() -> Iterator[None]:
    """Turns the errors of a damaged archive into DataError."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise DataError(f"the file is cut off or damaged: {error}.", "Copy or save it again.") from None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file, unpacking():
        start = file.read(6)
        file.seek(0)
        opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
        with opener(file) if opener else contextlib.nullcontext(file) as stream:
            yield stream


def head(path: Path, size: int = 4096) -> bytes:
    with opened(path) as stream:
        return stream.read(size)


def read_all(path: Path) -> bytes:
    with opened(path) as stream:
        if isinstance(stream, io.BufferedReader):
            return stream.read()
        return read_within(stream, Budget(path.stat().st_size))


def read_within(stream: IO[bytes], budget: Budget) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(_PIECE):
        budget.spend(len(piece))
        content.write(piece)
    return content.getvalue()


@contextlib.contextmanager
def _unzipping() -> Iterator[None]:
    """As `unpacking`, with the other errors that zipfile raises on a damaged list of members."""
    with unpacking():
        try:
            yield
        except DataError:
            raise
        except (KeyError, ValueError, RuntimeError, OverflowError) as error:
            raise zipfile.BadZipFile(error) from None


def zip_members(path: Path) -> dict[str, int]:
    """The files in a zip archive, and the packed size of each."""
    with _unzipping(), zipfile.ZipFile(path) as archive:
        return {entry.filename: entry.compress_size for entry in archive.infolist() if not entry.is_dir()}


class Zip:
    """The members of a zip archive that is in memory."""

    def __init__(self, data: bytes) -> None:
        with _unzipping():
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        self.names = [name for name in self._archive.namelist() if not name.endswith("/")]
        self._budget = Budget(len(data))

    def read(self, name: str) -> bytes:
        with _unzipping():
            self._budget.spend(self._archive.getinfo(name).file_size)  # zipfile gives no more than that
            return self._archive.read(name)
