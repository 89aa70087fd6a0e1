"""Opening a store's files: checked for size, capped in number, never from another store."""

import itertools
import os
import resource
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from epistore.schemas.errors import StoreError
from epistore.store.memory import readahead
from epistore.store.paths import NODE
from epistore.store.writing import retired

Span = tuple[str, int, int, int]  # a file, its size, and the offset and length of some bytes in it

_RESTORE = "Copy the store again, or make it again from its original sources."
_LEAVE_OUT = (
    "If `epistore verify` finds it sound, the frame was damaged in its source: "
    "leave out that episode with --exclude."
)
_HASHED_BYTES = 1 << 20  # of a file that is being verified, in memory at once
_RECHECK_SECONDS = 2e-4  # less than it takes to write any store
_soft_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
MAX_OPEN_FILES = 512 if _soft_limit == resource.RLIM_INFINITY else max(4, min(512, _soft_limit // 4))


class Handle:
    """An open file that closes when its last user lets go, so eviction cannot pull it from a thread."""

    def __init__(self, descriptor: int) -> None:
        self.fd = descriptor
        weakref.finalize(self, os.close, descriptor)


@lru_cache(MAX_OPEN_FILES)  # one cap for all the stores of a process
def _cached(files: "weakref.ref[Files]", epoch: int, name: str, size: int) -> Handle:
    owner = files()
    assert owner is not None
    return owner.open(name, size)


class Files:
    """The files under `root`. `same_store` tells whether the manifest there is still the one opened.

    After an append, the files that the store `store_id` had are found among the retired ones.
    Files that `verify` are never mapped: reading a map of a file that was cut short kills the process.
    """

    root: Any
    can_map = True
    verifies = False
    _retired: Sequence[Path] = ()
    _next_check = 0.0
    _epochs = itertools.count()

    def __init__(
        self,
        root: Path,
        same_store: Callable[[], bool] | None = None,
        verify: bool = False,
        store_id: str = "",
    ) -> None:
        self.root, self._same_store, self._store_id = root, same_store, store_id
        self.verifies, self.can_map = verify, not verify
        self._unverified: dict[str, int] = {}
        self._manifest = os.fspath(root / NODE)
        self._seen: tuple[int, int] | None = None
        self._self, self._epoch = weakref.ref(self), next(self._epochs)
        weakref.finalize(self, _cached.cache_clear)

    def check(self) -> None:
        """Raises if the store was replaced. It costs one `stat`, so readers call it for every batch."""
        if self._same_store is None:
            return
        try:
            status = os.stat(self._manifest)  # noqa: PTH116 (on the hot path)
            seen = (status.st_ino, status.st_ctime_ns)
        except OSError:
            seen = None
        if seen is None:
            raise self.replaced()
        if seen != self._seen and not self._same_store():
            self._retired = retired.folders_since(self.root, self._store_id)
            if not self._retired:
                raise self.replaced()
        self._seen = seen

    def check_lately(self) -> None:
        """`check`, unless it has only just passed. A `stat` would be a quarter of the time for one item.

        What is read in between is still this store's, since `open` always checks.
        """
        if (now := time.monotonic()) >= self._next_check:
            self.check()
            self._next_check = now + _RECHECK_SECONDS

    def open(self, name: str, size: int | None = None) -> Handle:
        folders = self._retired
        try:
            handle = Handle(os.open(retired.find(self.root, folders, name), os.O_RDONLY | os.O_CLOEXEC))
        except (FileNotFoundError, NotADirectoryError):
            handle = None
        self.check()  # after opening, which proves that the file is this store's
        if self._retired != folders:  # an append came in between
            return self.open(name, size)
        if handle is None:
            raise self.damaged(name, "is missing")
        self.check_size(name, os.fstat(handle.fd).st_size, size)
        self._verify(name, handle)
        return handle

    def expect(self, checksums: dict[str, int]) -> None:
        """Each of these files must match its checksum before any of its bytes are given out."""
        self._unverified.update(checksums)

    def _verify(self, name: str, handle: Handle) -> None:
        if (checksum := self._unverified.get(name)) is None:
            return
        found, offset = xxhash.xxh3_64(), 0
        while data := os.pread(handle.fd, _HASHED_BYTES, offset):
            found.update(data)
            offset += len(data)
        if found.intdigest() != checksum:
            raise self.damaged(name, "fails its checksum")
        self._unverified.pop(name, None)

    def check_size(self, name: str, found: int, size: int | None) -> None:
        if size is not None and found != size:
            raise self.damaged(name, f"has {found:,} bytes, but {size:,} were written")

    def require(self, names_and_sizes: Sequence[tuple[str, int]]) -> None:
        """Raises if a file is absent or has another size."""
        for name, size in names_and_sizes:
            self.open(name, size)

    def spans(self, spans: Sequence[Span], again: bool = True) -> Iterator[bytes]:
        """`again` is false in a pass over a whole array, whose bytes are not worth caching."""
        if again and len(spans) > 1 and readahead.is_due():
            for name, size, offset, length in spans:
                handle = self.cached(name, size)
                readahead.of_file(handle.fd, offset, length)
        for name, size, offset, length in spans:
            handle = self.cached(name, size)
            data = os.pread(handle.fd, length, offset)
            if len(data) != length:
                raise self.damaged(name, "is cut short")
            yield data

    def replaced(self) -> StoreError:
        remedy = "Open it again: its rows may no longer be the same."
        return StoreError("the store was replaced or removed after it was opened.", remedy, file=self.root)

    def cached(self, name: str, size: int) -> Handle:
        return _cached(self._self, self._epoch, name, size)

    def read(self, name: str, size: int | None = None) -> bytes:
        handle = self.open(name, size)
        with os.fdopen(handle.fd, "rb", closefd=False) as file:
            return file.read()

    def damaged(self, name: str, problem: str) -> StoreError:
        return StoreError(f"the store is damaged: {name} {problem}.", _RESTORE, file=self.root)

    def undecodable(self, name: str, row: int, reason: object, may_be_copied: bool) -> StoreError:
        """`may_be_copied` says that the row may be a source's own bytes, and so have come with its damage."""
        error = self.damaged(name, f"cannot be decoded at row {row} ({reason})")
        if may_be_copied:
            error.remedy = f"{_RESTORE} {_LEAVE_OUT}"
        return error


class HeldFiles(Files):
    """Files that were read whole."""

    can_map = False

    def __init__(self, root: Any, contents: dict[str, bytes]) -> None:
        self.root, self._contents = root, contents

    def spans(self, spans: Sequence[Span], again: bool = True) -> Iterator[bytes]:
        return (self._contents[name][offset : offset + length] for name, _, offset, length in spans)
