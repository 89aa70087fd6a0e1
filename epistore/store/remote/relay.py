"""Requests from a forked process, such as a DataLoader's worker.

obstore's threads do not survive a fork, and a request would then wait for ever. So such a process hands
its requests to a fresh one, which ends with it.
"""

import os
import sys
from functools import cache
from typing import Any

from epistore.schemas.errors import RemoteError
from epistore.store.processes import Helper, HelperDied
from epistore.store.remote.client import perform

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = "obstore" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


def request(*words: Any) -> Any:
    if not _forked:
        return perform(*words)
    try:
        return _relay(os.getpid()).call(perform, *words)
    except HelperDied:
        raise RemoteError("the process that makes this worker's requests died.", "Start again.") from None


@cache
def _relay(pid: int) -> Helper:
    return Helper()
