"""Arrays that were prepared from a store, each in one file of the cache folder that all processes map.

A file is named by a digest of all that its values depend on. It gets that name only once it is whole, and
never changes. Whoever maps it holds a shared lock, and only a file that nobody holds is removed.
A cache that is read-only, full or without locks only makes reading slower.
"""

import contextlib
import fcntl
import math
import mmap
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from epistore.schemas.fields import Array
from epistore.store.remote.cache import bytes_setting, cache_folder
from epistore.store.writing import atomic

_DEFAULT_BYTES = 16 << 30
_HUGE_PAGE = 2 << 20


class PreparedFile:
    """The place in the cache for a float32 array of `shape`, whose values `digest` identifies."""

    def __init__(self, digest: str, shape: tuple[int, int]) -> None:
        self._folder = cache_folder() / "epistore-vectors"
        self._path = self._folder / f"{digest}.f32"
        self._shape, self._size = shape, math.prod(shape) * 4
        self._budget = bytes_setting("EPISTORE_CACHE_VECTOR_BYTES", _DEFAULT_BYTES)

    def find(self) -> Array | None:
        """The read-only array, if it is there. The file stays for as long as the array lives."""
        if self._size > self._budget:
            return None
        try:
            with self._path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if os.fstat(file.fileno()).st_size != self._size:
                    return None
                memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # it keeps the lock
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path)  # the time of its last use
        return np.frombuffer(memory, np.float32).reshape(self._shape)

    def find_or_write(self, parts: Iterable[Array]) -> Array | None:
        """`parts` are the rows in order. None if there is no room, or another process is writing."""
        if (found := self.find()) is not None or self._size > self._budget:
            return found
        with contextlib.suppress(OSError), _only_writer(self._folder):
            if self.find() is None and self._make_room():
                with atomic.replacing(self._path) as partial:
                    with partial.open("wb") as file:
                        file.writelines(_in_huge_pages(parts))
                    atomic.flush(partial)  # or a power cut could leave zeros under the final name
        return self.find()

    def _make_room(self) -> bool:
        """Removes the files that were used longest ago, until this one fits."""
        atomic.clear_partials(self._folder)
        files = sorted(self._folder.glob("*.f32"), key=lambda path: path.stat().st_mtime)
        for path in files:
            if self._fits():
                break
            _remove_if_free(path)
        return self._fits()

    def _fits(self) -> bool:
        """Within the budget, and in half of the disk's free space."""
        used = sum(path.stat().st_size for path in self._folder.glob("*.f32"))
        return used + self._size <= self._budget and 2 * self._size <= shutil.disk_usage(self._folder).free


def stamps(root: Path, folders: Iterable[str]) -> list[tuple[str, int, int, int]]:
    """What changes when a file in these folders is edited or replaced: its size and its two times."""
    found = []
    for folder in folders:
        for path in sorted((root / folder).rglob("*")):
            with contextlib.suppress(OSError):  # reading it will tell what is wrong
                status = path.stat()
                found.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return found


def _in_huge_pages(parts: Iterable[Array]) -> Iterator[bytes]:
    """Written in such pieces, a file may be mapped in them too, which makes random reads quicker."""
    pending = b""
    for part in parts:
        pending += part.tobytes()
        whole = len(pending) - len(pending) % _HUGE_PAGE
        yield pending[:whole]
        pending = pending[whole:]
    yield pending


@contextlib.contextmanager
def _only_writer(folder: Path) -> Iterator[None]:
    """Raises BlockingIOError if there is another."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if another thread has forked


def _remove_if_free(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()
