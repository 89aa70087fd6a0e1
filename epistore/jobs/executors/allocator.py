"""Tuning how memory is freed, in processes that are epistore's own."""

import atexit
import ctypes
import gc

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc returns each block of rows to the system, and faulting the next one in slows a job by a sixth."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_TRIM_THRESHOLD, 32 << 20)
        mallopt(_MMAP_THRESHOLD, 16 << 20)


def skip_last_collection() -> None:
    """Python looks for garbage among all modules as it exits, which adds a tenth of a second to a command."""
    atexit.register(gc.freeze)
