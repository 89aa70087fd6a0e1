"""Shared memory in which a worker lends arrays to its parent, used again once both have let go.

A slab is a nameless file, so none outlives its processes. The parent opens it through /proc, which takes
microseconds where passing a descriptor over a socket takes milliseconds. That confines slabs to Linux.
"""

import math
import mmap
import os
import threading
import weakref
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epistore.schemas.fields import Array
from epistore.store.files import Handle
from epistore.store.memory import pages

MOST_SLABS = 32  # that a worker keeps; any other ends with its last user
_HEAD = 64  # bytes before the values. The first is the slab's state.
_FREE, _SENT, _HELD = 0, 1, 2


class Ticket(NamedTuple):
    path: str
    inode: int
    dtype: str
    shape: tuple[int, ...]


class _Slab:
    def __init__(self, size: int) -> None:
        self.size, self.handle, self.is_mine = size, Handle(os.memfd_create("epistore")), False
        os.ftruncate(self.handle.fd, _HEAD + size)
        self.memory = pages.shared(self.handle.fd, _HEAD + size)


_slabs: dict[int, _Slab] = {}  # by the address of their values, the oldest first
_lock, _forks = threading.RLock(), 0


def in_use() -> bool:
    """Whether this process has lent an array. If so, its batches are best gathered in slabs."""
    return bool(_slabs)


@cache
def _reachable(pid: int) -> bool:
    """A process that may look into its parent has the same rights as it, and so may be looked into."""
    try:
        Path(f"/proc/{os.getppid()}/exe").readlink()
        Handle(os.memfd_create("epistore"))
        return Path("/proc/self").readlink().name == str(pid)
    except (OSError, AttributeError):
        return False


def empty(count: int) -> Array:
    """So many bytes, to which nothing else refers for as long as any view of them lives."""
    size = 1 << (count - 1).bit_length()
    with _lock:
        free = (s for s in _slabs.values() if s.size == size and not s.is_mine and s.memory[0] == _FREE)
        if (slab := next(free, None)) is None:
            spare = [address for address, old in _slabs.items() if old.memory[0] != _SENT]
            for address in spare[: max(0, len(_slabs) + 1 - MOST_SLABS)]:
                del _slabs[address]
            slab = _Slab(size)
        slab.is_mine, owner = True, np.frombuffer(slab.memory, np.uint8, count, _HEAD)  # every view's base
        _slabs[owner.ctypes.data] = slab
    weakref.finalize(owner, _give_up, weakref.ref(slab), _forks).atexit = False
    return owner


def lend(values: Array) -> Ticket | None:
    """Contiguous `values` are copied unless they lie in a slab already. None where there are no slabs."""
    if not _reachable(os.getpid()):
        return None
    with _lock:
        slab = _slabs.get(values.ctypes.data)
        if slab is None or slab.memory[0] != _FREE:
            copy = empty(values.nbytes)
            copy[:] = values.reshape(-1).view(np.uint8)
            slab = _slabs[copy.ctypes.data]
        slab.memory[0], descriptor = _SENT, slab.handle.fd
    return Ticket(
        f"/proc/{os.getpid()}/fd/{descriptor}", os.fstat(descriptor).st_ino, values.dtype.str, values.shape
    )


def borrow(ticket: Ticket) -> Array:
    """The lender must still be running."""
    try:
        handle, count = Handle(os.open(ticket.path, os.O_RDWR | os.O_CLOEXEC)), math.prod(ticket.shape)
        if (status := os.fstat(handle.fd)).st_ino != ticket.inode:
            raise FileNotFoundError
    except (FileNotFoundError, ProcessLookupError):
        raise RuntimeError(
            "the worker that made this batch has ended: was it killed, or out of memory?"
        ) from None
    memory = pages.shared(handle.fd, status.st_size)
    memory[0], owner = _HELD, np.frombuffer(memory, ticket.dtype, count, _HEAD)
    weakref.finalize(owner, _give_back, memory, _forks).atexit = False
    return owner.reshape(ticket.shape)


# What was alive at a fork is never used again, since the other process may still look at it.
def _give_up(slab: "weakref.ref[_Slab]", forks: int) -> None:
    if forks == _forks and (kept := slab()):
        kept.is_mine = False


def _give_back(memory: mmap.mmap, forks: int) -> None:
    if forks == _forks:
        memory[0] = _FREE


def _before_fork() -> None:
    global _forks
    _forks += 1


def _in_child() -> None:
    global _lock, _forks
    _lock, _forks = threading.RLock(), _forks + 1
    _slabs.clear()


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
