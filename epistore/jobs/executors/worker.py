"""The helper process of the executor."""

import os
import pickle
import sys
import threading
import traceback
from importlib import import_module
from typing import Any

from epistore.jobs.executors.allocator import keep_freed_memory


def serve() -> None:
    keep_freed_memory()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    requests, replies = os.fdopen(int(sys.argv[1]), "rb"), os.fdopen(int(sys.argv[2]), "wb")
    import_module("epistore.jobs.convert.write")  # while the parent is still scanning
    setup: Any = None
    while True:
        try:
            verb, value = pickle.load(requests)
        except (EOFError, pickle.UnpicklingError):
            os._exit(0)
        try:
            if verb == "setup":
                setup = pickle.loads(value)
            reply = pickle.dumps((True, setup[0](setup[1], value) if verb == "run" else None))
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            reply = pickle.dumps((False, error))
        replies.write(reply)
        replies.flush()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
