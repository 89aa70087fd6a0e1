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

    def beat(mode: object) -> str:
        about = {"host": socket.gethostname(), "pid": os.getpid(), "holder": holder, "time": time.time()}
        return lock.write_bytes(json.dumps(about).encode(), mode)

    def is_ours() -> bool:
        with contextlib.suppress(FileNotFoundError):
            return holder.encode() in lock.read_bytes()
        return False

    def keep(version: str) -> None:
        while not stop.wait(BEAT_SECONDS):
            with contextlib.suppress(RemoteError, FileNotFoundError):
                try:
                    version = beat({"e_tag": version})
                except FileExistsError:  # or the reply to the last beat was lost
                    data, (_, version) = lock.ask("get")
                    if holder.encode() not in data:
                        return lost.set()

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
            if is_ours():
                lock.parent.delete([lock.name])


def _claim(lock: Remote) -> object:
    """How to write the lock: as new, or over that of a holder who is dead or stays silent."""
    try:
        data, (_, version) = lock.ask("get")
    except FileNotFoundError:
        return "create"
    holder, deadline = json.loads(data), time.monotonic() + SILENT_SECONDS
    while time.monotonic() < deadline and (holder["host"] != socket.gethostname() or _runs(holder["pid"])):
        time.sleep(BEAT_SECONDS / 4)
        if (entry := lock.entry()) is None:
            return "create"
        if entry[1] != version:
            raise FileExistsError
    return {"e_tag": version}


def _runs(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
