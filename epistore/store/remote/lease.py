"""One writer for a prefix. Object storage has no locks, so the holder keeps rewriting an object."""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from epistore.schemas.errors import RemoteError, StoreError
from epistore.store.remote.client import Revision
from epistore.store.remote.location import Remote

BEAT_SECONDS, SILENT_SECONDS = 2.0, 20.0


def busy(target: object) -> StoreError:
    return StoreError(
        "another conversion is writing this store.",
        "Wait for it, or choose another output.",
        file=str(target),
    )


@contextlib.contextmanager
def leased(lock: Remote, target: Remote) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if another writer has taken over."""
    stop, lost, holder = threading.Event(), threading.Event(), uuid.uuid4().hex

    def beat(mode: str | Revision) -> Revision:
        about = {"host": socket.gethostname(), "pid": os.getpid(), "holder": holder, "time": time.time()}
        return lock.write_bytes(json.dumps(about).encode(), mode)

    def own_revision() -> Revision | None:
        """None if the lock is another writer's, or is gone because that one has finished."""
        with contextlib.suppress(FileNotFoundError):
            data, revision = lock.read_with_revision()
            if holder.encode() in data:
                return revision
        return None

    def keep(revision: Revision) -> None:
        while not stop.wait(BEAT_SECONDS):
            with contextlib.suppress(RemoteError):
                try:
                    revision = beat(revision)
                except (FileExistsError, FileNotFoundError):
                    if (current := own_revision()) is None:
                        return lost.set()
                    revision = current  # only the reply to the last beat was lost

    def check() -> None:
        if lost.is_set():
            raise busy(target)

    try:
        keeper = threading.Thread(target=keep, args=(beat(_claim(lock)),), daemon=True)
    except FileExistsError:
        raise busy(target) from None
    keeper.start()
    try:
        yield check
    finally:
        stop.set()
        keeper.join()
        with contextlib.suppress(RemoteError):
            if own_revision() is not None:
                lock.parent.delete([lock.name])


def _claim(lock: Remote) -> str | Revision:
    """How to write the lock: as new, or over that of a holder who is dead or stays silent."""
    try:
        data, revision = lock.read_with_revision()
        holder, deadline = json.loads(data), time.monotonic() + SILENT_SECONDS
        while time.monotonic() < deadline and _may_run(holder["host"], holder["pid"]):
            time.sleep(BEAT_SECONDS / 4)
            if lock.read_bytes() != data:
                raise FileExistsError
    except FileNotFoundError:
        return "create"
    return revision


def _may_run(host: str, pid: int) -> bool:
    if host != socket.gethostname():
        return True
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
