"""Requests from a forked process, such as a DataLoader's worker.

obstore's threads do not survive a fork, and a request would then wait for ever. So such a process hands
its requests to a fresh one, which ends with it.
"""

import os
import pickle
import subprocess
import sys
import threading
from functools import cache
from typing import Any

from epistore.schemas.errors import RemoteError
from epistore.store.remote.client import perform

_START = "import sys; sys.path[:] = sys.argv[1:]; from epistore.store.remote.relay import serve; serve()"
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = "obstore" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


def request(*words: Any) -> Any:
    if not _forked:
        return perform(*words)
    process, lock = _relay(os.getpid())
    assert process.stdin is not None
    assert process.stdout is not None
    with lock:
        try:
            pickle.dump(words, process.stdin)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            raise RemoteError("the process that makes this worker's requests died.", "Start again.") from None
    if not succeeded:
        raise result
    return result


@cache
def _relay(pid: int) -> tuple[subprocess.Popen[bytes], threading.Lock]:
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ), threading.Lock()


def serve() -> None:
    while True:
        try:
            words = pickle.load(sys.stdin.buffer)
            try:
                reply = True, perform(*words)
            except Exception as error:
                reply = False, error
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            os._exit(0)
