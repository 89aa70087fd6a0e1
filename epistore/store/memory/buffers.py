"""Memory for batches of frames, used again once its last owner lets go.

The C allocator hands megabytes back to the system as soon as they are freed, and faulting them in again
for the next batch takes longer than decoding it.
"""

import contextlib
import math
import mmap
import weakref
from collections import deque
from typing import Any

import numpy as np

from epistore.schemas.fields import Array
from epistore.store.memory import slabs

_HUGE_PAGE = 2 << 20
SIZES = range(1 << 18, 1 << 26)  # smaller ones the allocator keeps by itself
_free: deque[mmap.mmap] = deque(maxlen=8)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`: nothing else refers to the array's memory for as long as any view of it lives."""
    count = math.prod(shape)
    if dtype.hasobject or count * dtype.itemsize not in SIZES:
        return np.empty(shape, dtype)
    if slabs.in_use():
        return slabs.empty(count * dtype.itemsize).view(dtype).reshape(shape)
    size = 1 << (count * dtype.itemsize - 1).bit_length()
    memory = _reused(size)
    if memory is None:
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        if size >= _HUGE_PAGE:
            with contextlib.suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
    owner = np.frombuffer(memory, dtype, count)  # every view's base
    weakref.finalize(owner, _free.append, memory).atexit = False
    return owner.reshape(shape)


def _reused(size: int) -> mmap.mmap | None:
    with contextlib.suppress(IndexError):  # another thread was quicker
        for _ in range(len(_free)):
            if len(memory := _free.pop()) == size:
                return memory
            _free.appendleft(memory)
    return None
