"""The local cache of remote blocks, which all processes of a user share without locks.

It has a fixed number of slots, each a file of at most one block, so it cannot outgrow its budget. A block
may lie in any of a few slots, and replaces the one that was used longest ago.
"""

import contextlib
import os
import threading
from collections import OrderedDict
from functools import cache
from pathlib import Path

import xxhash

from epistore.schemas.errors import UsageError
from epistore.store.writing import atomic

BLOCK_BYTES = 128 << 10
_HEADER = 24  # the key's digest, and the block's checksum
_WAYS, _FOLDER_SLOTS = 4, 1024
_DEFAULT_BYTES, _MEMORY_BYTES = 4 << 30, 64 << 20


class Cache:
    def __init__(self, folder: Path, budget: int) -> None:
        self._folder, self._slots = folder, budget // (BLOCK_BYTES + _HEADER)
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._most_recent, self._lock = _MEMORY_BYTES // BLOCK_BYTES, threading.Lock()
        for path in folder.glob("*/*"):  # of a larger budget, or of a writer that was killed
            if not path.name.isdigit() or int(path.name) >= self._slots:
                with contextlib.suppress(OSError):
                    path.unlink()

    def get(self, key: str, size: int) -> bytes | None:
        """A block on disk that is damaged, or has another size, is removed. Any release may have put it."""
        if (block := self._recent.get(key)) is not None:
            return block
        digest = xxhash.xxh3_128_digest(key.encode())
        for path in self._paths(digest):
            with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
                if (header := file.read(_HEADER))[:16] == digest:
                    data = file.read()
                    if len(data) == size and header[16:] == xxhash.xxh3_64_digest(data):
                        os.utime(file.fileno())
                        return self._remember(key, data)
                    path.unlink()
        return None

    def put(self, key: str, block: bytes) -> None:
        """A disk that is full or read-only only makes reading slower."""
        self._remember(key, block)
        if paths := self._paths(digest := xxhash.xxh3_128_digest(key.encode())):
            path = min(paths, key=_last_use)
            with contextlib.suppress(OSError):
                path.unlink(missing_ok=True)  # first, so that the two never take room together
                atomic.replace(path, digest + xxhash.xxh3_64_digest(block) + block)

    def forget(self, key: str) -> None:
        with self._lock:
            self._recent.pop(key, None)
        digest = xxhash.xxh3_128_digest(key.encode())
        for path in self._paths(digest):
            with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
                if file.read(len(digest)) == digest:
                    path.unlink()

    def _remember(self, key: str, block: bytes) -> bytes:
        with self._lock:
            self._recent[key] = block
            if len(self._recent) > self._most_recent:
                self._recent.popitem(last=False)
        return block

    def _paths(self, digest: bytes) -> list[Path]:
        if not self._slots:
            return []
        slots = [int.from_bytes(digest[4 * way : 4 * way + 4]) % self._slots for way in range(_WAYS)]
        return [self._folder / f"{slot // _FOLDER_SLOTS}/{slot}" for slot in slots]


def _last_use(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "epistore")
    return Path(os.environ.get("EPISTORE_CACHE_DIR") or home).expanduser()


def bytes_setting(variable: str, default: int) -> int:
    try:
        return max(0, int(float(os.environ.get(variable, default))))
    except (ValueError, OverflowError):
        raise UsageError(f"{variable} is no number.", "Set it to bytes, such as 20e9, or to 0.") from None


def current() -> Cache:
    return _cache(cache_folder(), bytes_setting("EPISTORE_CACHE_BYTES", _DEFAULT_BYTES), os.getpid())


@cache
def _cache(folder: Path, budget: int, pid: int) -> Cache:
    return Cache(folder / "epistore-blocks", budget)
