"""Starting, watching and stopping a producer. Its folder holds the buffer, and tells how it is doing."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import Any

from epistore.jobs.live.producer import ALIVE, DONE, ERROR, FUNCTION, GRACE_SECONDS, serve
from epistore.schemas.errors import ProducerError, UsageError
from epistore.store import processes
from epistore.store.memory.ring import locked


class Producer:
    """A copy, as in a DataLoader's worker, can watch the process but does not own it."""

    def __init__(self, function: bytes, capacity: int, record: Path | None) -> None:
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self.folder = Path(tempfile.mkdtemp(prefix="epistore-", dir=memory))
        (self.folder / FUNCTION).write_bytes(function)
        with (self.folder / ALIVE).open("w") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
            arguments = (str(self.folder), int(capacity), str(record or ""), alive.fileno())
            process = processes.start(serve, *arguments, pass_fds=(alive.fileno(),))
        self.pid = process.pid
        self._stop: Any = weakref.finalize(self, _stop, process, self.folder, os.getpid(), record is not None)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stop": None}

    def check(self) -> bool:
        """Whether more episodes may come. Raises if the producer failed."""
        try:
            with locked(self.folder / ALIVE, fcntl.LOCK_SH | fcntl.LOCK_NB):
                alive = False
        except BlockingIOError:
            alive = True
        except FileNotFoundError:
            raise UsageError("the live source is closed.", "Read it inside its `with` block.") from None
        if failure := _failure(self.folder):
            raise failure
        if (self.folder / DONE).exists():
            return False
        if not alive:
            raise ProducerError("the producer was killed, or crashed.", "Check its output, and free memory.")
        return True

    def stop(self) -> None:
        """Raises if a recording could not be completed."""
        if self._stop and (failure := self._stop()):
            raise failure


def _failure(folder: Path) -> ProducerError | None:
    if not (folder / ERROR).exists():
        return None
    return ProducerError("the producer failed:", details=(folder / ERROR).read_text().splitlines())


def _stop(process: subprocess.Popen[bytes], folder: Path, owner: int, records: bool) -> ProducerError | None:
    if os.getpid() != owner:
        return None
    died = process.poll() is not None
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(b"\n", None if records else 2 * GRACE_SECONDS)
        failure = _failure(folder)
        if records and died and not (folder / DONE).exists():
            return ProducerError("the producer was killed, so its episodes were not recorded.")
        if failure and failure.details[0].startswith("Recording failed"):
            return failure
        return None
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)
