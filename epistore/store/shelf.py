"""The stores that epistore keeps in its cache folder, and which of them may be removed.

An entry is a folder with one store, which never changes, and a lease file. Every reader holds a shared lock
on that file, which the system drops when the reader dies. Only an entry that nobody holds is removed.
"""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epistore.schemas.manifest import Manifest
from epistore.store.files import Handle
from epistore.store.paths import NODE
from epistore.store.reader import Store

_STORE = "data.zarr"
_LEASE = "lease"  # holds the size of a store that is worth keeping, and has the time of its last use
_MOST_ENTRIES = 256


class LeasedStore(Store):
    """A store on the shelf. It stays there while this object, or a copy in any process, lives."""

    def __init__(self, path: Any, manifest: Manifest, verify: bool = False) -> None:
        super().__init__(path, manifest, verify)
        self._lease = lease(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return LeasedStore, *super().__reduce__()[1:]


def lease(store: Path) -> Handle | None:
    """Keeps a store's entry for as long as the result lives. None if the entry is gone."""
    try:
        handle = Handle(os.open(store.with_name(_LEASE), os.O_RDONLY | os.O_CLOEXEC))
    except FileNotFoundError:
        return None
    with contextlib.suppress(OSError):  # where there are no locks, nothing is removed either
        fcntl.flock(handle.fd, fcntl.LOCK_SH)
    return handle


class Shelf:
    """Entries are named by a request, which is a digest of what was asked for, and a part of their own."""

    def __init__(self, folder: Path, budget: int) -> None:
        self._folder, self._budget = folder, budget
        (folder / "locks").mkdir(parents=True, exist_ok=True)
        (folder / "locks" / "shelf").touch()  # fails here if the folder is read-only

    def turn(self, request: str) -> contextlib.AbstractContextManager[None]:
        """Waits until nobody else works on this request. Lock files stay, so their number is bounded."""
        return _exclusive(self._folder / "locks" / request[:3])

    def _changing(self) -> contextlib.AbstractContextManager[None]:
        return _exclusive(self._folder / "locks" / "shelf")

    def stores(self, request: str) -> list[Path]:
        """Where the stores of a request are, or would have been had their conversions ended."""
        return [entry / _STORE for entry in self._folder.glob(f"{request}-*")]

    def add(self, request: str) -> tuple[Path, Handle | None]:
        """The place for a new store, and a lease on it. Unless it is kept, it goes once nobody holds it."""
        entry = self._folder / f"{request}-{uuid.uuid4().hex[:12]}"
        with self._changing():
            entry.mkdir()
            (entry / _LEASE).touch()
            return entry / _STORE, lease(entry / _STORE)

    def keep(self, store: Path, size: int) -> None:
        """Marks a store that the caller holds as just used, and the others of its request as outdated."""
        request = store.parent.name.partition("-")[0]
        with self._changing():
            for other in self.stores(request):
                other.with_name(_LEASE).write_text(str(size) if other == store else "")

    def tidy(self) -> None:
        """Removes what is not kept, and past the budget the stores that were used longest ago."""
        with self._changing():
            entries = sorted(self._folder.glob("*-*/"), key=_last_use)
            sizes = {entry: _kept_size(entry) for entry in entries}
            kept = [entry for entry in entries if sizes[entry]]
            for entry in set(entries).difference(kept):
                _remove_if_free(entry)
            total, count = sum(sizes.values()), len(kept)
            for entry in kept:
                if (total > self._budget or count > _MOST_ENTRIES) and _remove_if_free(entry):
                    total -= sizes[entry]
                    count -= 1


@contextlib.contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        with contextlib.suppress(OSError):  # without locks, each process converts into an entry of its own
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # closing is not enough if another thread has forked
                fcntl.flock(file, fcntl.LOCK_UN)


def _last_use(entry: Path) -> float:
    try:
        return (entry / _LEASE).stat().st_mtime
    except OSError:
        return 0


def _kept_size(entry: Path) -> int:
    try:
        return int((entry / _LEASE).read_text())
    except (OSError, ValueError):
        return 0


def _remove_if_free(entry: Path) -> bool:
    try:
        with (entry / _LEASE).open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (entry / _STORE / NODE).unlink(missing_ok=True)  # first, so that a remnant never looks whole
            shutil.rmtree(entry, ignore_errors=True)
    except OSError:
        return False
    return True
