"""Asking for all of a batch's bytes before waiting for any, so that a disk has many reads in flight.

That is a system call for each span, and wasted on what is in the page cache. So it stops once this process
has read nothing from a disk for a while, and starts again when it does.
"""

import contextlib
import mmap
import os
import resource

import numpy as np

from epistore.schemas.fields import Array, Ints
from epistore.store.memory import pages

_QUIET_CALLS = 32
_blocks, _quiet = -1, 0


def is_due() -> bool:
    global _blocks, _quiet
    blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    _quiet = _quiet + 1 if blocks == _blocks else 0
    _blocks = blocks
    return _quiet < _QUIET_CALLS


def of_map(mapped: Array, starts: Ints, lengths: Ints | int) -> None:
    """Spans of bytes in an array that is made of mapped files. Neighbours are asked for as one."""
    order, address = starts.argsort(), mapped.ctypes.data
    firsts = (starts[order] + address) // mmap.PAGESIZE * mmap.PAGESIZE
    stops = np.maximum.accumulate((starts + lengths)[order] + address)
    apart = firsts[1:] > stops[:-1]
    run_firsts, run_stops = firsts[np.r_[True, apart]], stops[np.r_[apart, True]]
    for first, stop in zip(run_firsts.tolist(), run_stops.tolist(), strict=True):
        pages.will_need(first, stop - first)


def of_file(descriptor: int, offset: int, length: int) -> None:
    with contextlib.suppress(AttributeError, OSError):  # macOS has no such call
        os.posix_fadvise(descriptor, offset, max(1, length), os.POSIX_FADV_WILLNEED)
