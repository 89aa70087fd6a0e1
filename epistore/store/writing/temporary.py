"""Hidden folders to work in. One that a killed job left is cleared by the next job that works beside it.

A job holds a lock on its folder, which the system drops when the job dies.
"""

import contextlib
import fcntl
import os
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import xxhash

_LOCK = "lock"
_SET_ASIDE = "set-aside"


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder in `parent`, or else among the system's temporary files, for as long as the block."""
    parent = parent or Path(tempfile.gettempdir())
    clear_abandoned(parent)
    while True:
        folder = parent / _name(uuid.uuid4().hex[:16])
        try:
            folder.mkdir(0o700)
            with locked(folder) as held:
                if held:  # otherwise another job is clearing it, having found it before it was locked
                    yield folder
                    return
        finally:
            _remove(folder)


def set_aside(path: Path, folder: Path) -> None:
    """Moves `path` into a temporary folder beside it. It comes back unless something takes its place."""
    (folder / _SET_ASIDE).mkdir()
    path.rename(folder / _SET_ASIDE / path.name)


def clear_abandoned(parent: Path) -> None:
    """Removes this user's temporary folders in `parent` whose jobs are known to be dead."""
    for folder in parent.glob(_name("*")):
        with contextlib.suppress(OSError):
            if folder.is_symlink() or folder.stat().st_uid != os.getuid():
                continue
            with (folder / _LOCK).open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(folder)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Locks a folder, and gives whether this job has it to itself."""
    try:
        lock = (folder / _LOCK).open("a")
    except FileNotFoundError:  # its last holder has just removed it
        yield False
        return
    with lock:
        yield _take(lock, folder / _LOCK)


def _take(lock: IO[str], path: Path) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(lock.fileno()), path.stat())
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError:  # some cluster file systems have no locks
        return True


def _name(unique: str) -> str:
    """The name tells the machine, because on some shared disks the locks of other machines are unseen."""
    machine = xxhash.xxh32_hexdigest(os.fsencode(socket.gethostname()))
    return f".epistore-{machine}-{unique}.partial"


def _remove(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # nothing was set aside, or another job has put it back
        for path in (folder / _SET_ASIDE).iterdir():
            if not (folder.parent / path.name).exists():
                path.rename(folder.parent / path.name)
    shutil.rmtree(folder, ignore_errors=True)
