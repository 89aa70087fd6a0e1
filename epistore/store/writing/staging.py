"""Building a store out of sight and publishing it in one step."""

import contextlib
import ctypes
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import xxhash

from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.wording import listing
from epistore.store.arrays.chunks import Written, intact
from epistore.store.manifest import raw_manifest, read_manifest
from epistore.store.paths import JOB, NODE, TOP_LEVEL, work_folder
from epistore.store.remote.lease import busy
from epistore.store.remote.location import Location
from epistore.store.writing.atomic import clear_partials, commit, flush
from epistore.store.writing.temporary import locked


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
        raise UsageError(
            "a store exists there already.",
            "Add --overwrite to replace it.",
            file=target,
            flags=["--overwrite"],
        )
    if foreign := sorted({path.name for path in target.iterdir()} - TOP_LEVEL - {".DS_Store"}):
        raise UsageError(
            f"the store also holds {listing(foreign)}, which --overwrite would delete.",
            "Move that out, or choose another output.",
            file=target,
        )


class Staging:
    """A locked, hidden folder beside the target: the new store (`root`), its job, and what is done of it.

    If the work stops, all that stays for --resume, unless the fault is in the data or the request.
    """

    target: Any
    root: Any
    resumable = False  # whether there is a job to come back to
    precious = False  # whether it took so long that it stays whatever the fault
    _started = False

    def __init__(self, target: Path, scratch: Path | None) -> None:
        self.target, self._work = target, work_folder(target)
        self._notes: Any = self._work
        digest = xxhash.xxh3_64_hexdigest(os.fsencode(target))
        self.folder = self._work / "files" if scratch is None else scratch / f"epistore-{digest}"
        self.scratch = self.folder / f"{uuid.uuid4().hex}.scratch"

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        self.resumable = self.precious = self.earlier() is not None
        for spool in self.folder.glob("*.scratch"):
            shutil.rmtree(spool, ignore_errors=True)
        clear_partials(self.folder)  # of downloads that were killed
        self.scratch.mkdir(parents=True)
        try:
            yield
            self.resumable &= not self._started
        except (DataError, UsageError):
            self.resumable &= self.precious
            raise
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            if not self.resumable:
                self.forget()

    def earlier(self) -> tuple[str, bytes] | None:
        """The store id and the job of an unfinished conversion."""
        try:
            store_id, _, job = (self._notes / JOB).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        return (store_id.decode(), job) if re.fullmatch(rb"[0-9a-f]{32}", store_id) else None

    def discard(self) -> None:
        self.resumable = self.precious = False
        self.forget()

    def resume(self, store_id: str) -> None:
        self._use(store_id)
        self._started = True

    def begin(self, job: bytes) -> None:
        if not self._started:
            self.resume(uuid.uuid4().hex)
            commit(self._notes / JOB, self.store_id.encode() + b"\n" + job)

    def _use(self, store_id: str) -> None:
        # Named by the id, so that the last writes of a run that was killed and discarded cannot land here.
        self.store_id, self.root = store_id, self._work / store_id
        self.root.mkdir(exist_ok=True)

    def record(self, entry: bytes) -> None:
        with (self._work / "done").open("ab") as file:
            file.write(b"\n" + entry)

    def records(self) -> list[bytes]:
        return (self._work / "done").read_bytes().split(b"\n") if (self._work / "done").exists() else []

    def intact(self, tasks: list[list[Written]], each: Callable[..., list[bool]]) -> list[bool]:
        """For each task's chunks, whether they can stay. `each` is an executor's `map`."""
        return each(intact, self.root, tasks)

    def keep_only(self, names: Collection[str]) -> None:
        (self.root / NODE).unlink(missing_ok=True)
        for folder, _, files in os.walk(self.root, topdown=False):
            for path in (Path(folder, file) for file in files):
                if str(path.relative_to(self.root)) not in names:
                    path.unlink(missing_ok=True)
            if folder != str(self.root) and not any(Path(folder).iterdir()):
                Path(folder).rmdir()

    def before_commit(self) -> None:
        """Raises if this is no longer the only writer."""

    def publish(self) -> None:
        if not self.target.exists() or not any(self.target.iterdir()):
            self.root.rename(self.target)
        elif not _exchange(self.root, self.target):
            self.root.rename(self._work / "new")
            self.target.rename(self._work / "old")
            _complete_swap(self.target)
        flush(self.target.parent)

    def forget(self) -> None:
        """Removes the job and what it wrote, but no download."""
        recover(self.target)
        for name in (JOB, "done"):
            (self._work / name).unlink(missing_ok=True)
        for folder in self._work.iterdir():
            if folder.is_dir() and folder != self.folder:
                (folder / NODE).unlink(missing_ok=True)  # first, so that what is left never looks finished
                shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def staging(target: Path, scratch: Path | None) -> Iterator[Staging]:
    work = work_folder(target)
    work.mkdir(parents=True, exist_ok=True)
    with locked(work) as held:
        if not held:
            raise busy(target)
        recover(target)
        shutil.rmtree(work / "new", ignore_errors=True)  # of a swap that was killed before it began
        stage = Staging(target, scratch)
        try:
            with stage.working():
                yield stage
        finally:
            if not stage.resumable:
                shutil.rmtree(stage.folder, ignore_errors=True)
                shutil.rmtree(work, ignore_errors=True)


def recover(target: Location) -> None:
    """Completes an overwrite that was killed between its two renames."""
    if isinstance(target, Path) and not target.exists() and (work_folder(target) / "old").exists():
        _complete_swap(target)


def _complete_swap(target: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # another process may just have done it
        (work_folder(target) / "new").rename(target)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders atomically, where the system and the file system can."""
    libc, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(here, a, here, b, swap) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(a, b, swap) == 0
