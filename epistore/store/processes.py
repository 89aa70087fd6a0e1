"""Starting processes of our own, each a fresh interpreter.

Forking is unsafe once torch, polars or obstore has threads, and `multiprocessing` otherwise runs the
caller's script again. loky avoids both, but cannot start from a DataLoader's worker, which is a daemon,
and its processes outlive a parent that is killed.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def start(function: Callable[..., None], *arguments: str | int, **options: Any) -> subprocess.Popen[bytes]:
    """Runs `function(*arguments)` in a new process, whose standard input closes when this one dies.

    `options` are those of `subprocess.Popen`.
    """
    code = (
        f"import sys; sys.path[:] = sys.argv[1:]; from {function.__module__} import {function.__name__}; "
        f"{function.__name__}(*{arguments!a})"
    )
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for this process to handle
        **options,
    )


class HelperDied(Exception):
    """Its text is the exit status."""


class Helper:
    """A process that calls functions for this one, one at a time, and ends with it."""

    def __init__(self, **environment: str) -> None:
        requests, send = os.pipe()
        receive, replies = os.pipe()
        pipes = (requests, replies)
        self.process = start(
            _serve, *pipes, pass_fds=pipes, stdout=subprocess.DEVNULL, env=os.environ | environment
        )
        os.close(requests)
        os.close(replies)
        self._send = os.fdopen(send, "wb")
        self._receive = os.fdopen(receive, "rb")
        self._lock = threading.Lock()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Returns or raises what `function(*arguments)` does there. All of these are pickled."""
        with self._lock:
            try:
                pickle.dump((function, arguments), self._send, pickle.HIGHEST_PROTOCOL)
                self._send.flush()
                result: Result
                result, error = pickle.load(self._receive)
            except (OSError, EOFError, pickle.UnpicklingError):
                raise HelperDied(self.process.wait()) from None
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Ends the process, even in the middle of a call."""
        self.process.kill()
        with self._lock, contextlib.suppress(OSError):
            self.process.communicate()
            self._receive.close()
            self._send.close()


def _serve(requests: int, replies: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    receive = os.fdopen(requests, "rb")
    send = os.fdopen(replies, "wb")
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(receive)
            try:
                reply = pickle.dumps((function(*arguments), None))
            except Exception as error:
                error.add_note(f"In a worker:\n{traceback.format_exc()}")
                reply = pickle.dumps((None, error))
            send.write(reply)
            send.flush()
    os._exit(0)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
