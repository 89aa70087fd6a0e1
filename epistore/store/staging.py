"""Building a store out of sight and publishing it in one step."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from epistore.schemas.errors import StoreError, UsageError
from epistore.schemas.wording import listing
from epistore.store.manifest import raw_manifest, read_manifest
from epistore.store.paths import NODE, TOP_LEVEL
from epistore.store.tree import flush


def work_folder(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


def check_target(target: Path, overwrite: bool, sources: Sequence[Path]) -> None:
    """Refuses a target whose replacement would lose anything but an old store."""
    for source in map(Path.resolve, sources):
        if source.is_relative_to(target):
            raise UsageError("the output would replace a source.", "Choose another output.", file=source)
    if holder := next((folder for folder in target.parents if raw_manifest(folder)), None):
        raise UsageError(f"the output lies inside the store {holder}.", "Choose another output.", file=target)
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if raw_manifest(target) is None:
        raise UsageError(
            "the output exists and is not an epistore store, so even --overwrite leaves it alone.",
            "Choose another output, or remove it yourself.",
            file=target,
        )
    read_manifest(target)
    if not overwrite:
        raise UsageError("a store exists there already.", "Add --overwrite to replace it.", file=target)
    if foreign := sorted({path.name for path in target.iterdir()} - TOP_LEVEL - {".DS_Store"}):
        raise UsageError(
            f"the store also holds {listing(foreign)}, which --overwrite would delete.",
            "Move that out, or choose another output.",
            file=target,
        )


class Staging:
    """A locked, hidden folder beside the target, with the new store (`root`) and `scratch` space."""

    def __init__(self, target: Path) -> None:
        self.target, self._work = target, work_folder(target)
        self.store_id = uuid.uuid4().hex
        # Named by the id, so that a killed run's last writes cannot land in this one.
        self.root, self.scratch = self._work / self.store_id, self._work / f"{self.store_id}.scratch"

    def publish(self) -> None:
        if not self.target.exists() or not any(self.target.iterdir()):
            self.root.rename(self.target)
        elif not _exchange(self.root, self.target):
            self.root.rename(self._work / "new")
            self.target.rename(self._work / "old")
            _complete_swap(self.target)
        flush(self.target.parent)


@contextlib.contextmanager
def staging(target: Path) -> Iterator[Staging]:
    work = work_folder(target)
    with _locked(work) as held:
        if not held:
            raise StoreError(
                "another conversion is writing this store.",
                "Wait for it, or choose another output.",
                file=target,
            )
        try:
            _clear(target)
            stage = Staging(target)
            stage.root.mkdir()
            stage.scratch.mkdir()
            yield stage
        finally:
            _clear(target)
            shutil.rmtree(work, ignore_errors=True)


def recover(target: Path) -> None:
    """Completes an overwrite that was killed between its two renames."""
    if not target.exists() and (work_folder(target) / "old").exists():
        _complete_swap(target)


def _complete_swap(target: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # another process may just have done it
        (work_folder(target) / "new").rename(target)


def _clear(target: Path) -> None:
    recover(target)
    for folder in work_folder(target).iterdir():
        if folder.is_dir():
            (folder / NODE).unlink(missing_ok=True)  # first, so that what is left never looks finished
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _locked(work: Path) -> Iterator[bool]:
    """The system drops the lock with its process, so a dead conversion never blocks a new one."""
    work.mkdir(parents=True, exist_ok=True)
    with (work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = os.path.samestat(os.fstat(lock.fileno()), (work / "lock").stat())
        except (BlockingIOError, FileNotFoundError):
            held = False
        except OSError:  # some cluster file systems have no locks
            held = True
        yield held


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders atomically, where the system and the file system can."""
    libc, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(here, a, here, b, swap) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(a, b, swap) == 0
