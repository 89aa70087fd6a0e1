"""Decoded frames, shared by a process and its loader's workers.

The memory is a nameless file, so none outlives its processes. There are no locks, which a killed worker
could leave held. Instead a frame is given out only if its copy matches a checksum of its row and pixels,
so one that another process is overwriting counts as absent.
"""

import math
import mmap
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from epistore.schemas.fields import Array, Ints
from epistore.store.files import Handle

_NAME = "epistore-frames"


class FrameCache:
    """The last `slots` uint8 frames of `shape` that were put. Memory is taken as they arrive."""

    def __init__(self, slots: int, shape: tuple[int, ...], handle: Handle | None = None) -> None:
        self.slots, self._shape = slots, shape
        head = 8 * (1 + 2 * slots)
        size = head + slots * math.prod(shape)
        self._handle = handle or _nameless_file(size)
        memory = mmap.mmap(self._handle.fd, size)
        numbers = np.frombuffer(memory, np.uint64, head // 8)
        self._puts, self._checksums = numbers[:1], numbers[1 : 1 + slots]
        self._tags = numbers[1 + slots :].view(np.int64)  # a slot's row plus one, or 0 while it is empty
        self._frames = np.frombuffer(memory, np.uint8, offset=head).reshape(slots, *shape)

    def __reduce__(self) -> tuple[Any, ...]:
        path, inode = f"/proc/{os.getpid()}/fd/{self._handle.fd}", os.fstat(self._handle.fd).st_ino
        return _joined, (self.slots, self._shape, path, inode)

    def find(self, rows: Ints) -> dict[int, int]:
        """The slot of each of these rows that seems to be here."""
        tags = self._tags.copy()
        slots = np.flatnonzero(np.isin(tags, rows + 1))
        return dict(zip((tags[slots] - 1).tolist(), slots.tolist(), strict=True))

    def copy(self, row: int, slot: int, target: Array) -> bool:
        """Whether `target`, which is overwritten in any case, now holds the row's frame."""
        target[...] = self._frames[slot]
        return _checksum(row, target) == int(self._checksums[slot])

    def put(self, row: int, frame: Array) -> None:
        """Takes the place of the oldest frame."""
        puts = int(self._puts[0])
        self._puts[0], slot = puts + 1, puts % self.slots
        self._frames[slot] = frame
        self._checksums[slot], self._tags[slot] = _checksum(row, frame), row + 1


def _checksum(row: int, frame: Array) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(frame).data, seed=row)


def _nameless_file(size: int) -> Handle:
    if hasattr(os, "memfd_create"):
        handle = Handle(os.memfd_create(_NAME))
    else:
        with tempfile.TemporaryFile() as file:
            handle = Handle(os.dup(file.fileno()))
    os.ftruncate(handle.fd, size)
    return handle


def _joined(slots: int, shape: tuple[int, ...], path: str, inode: int) -> FrameCache:
    """The cache that was pickled, or an empty one where its process is out of reach."""
    try:
        is_same = _NAME in Path(path).readlink().name and Path(path).stat().st_ino == inode
        handle = Handle(os.open(path, os.O_RDWR | os.O_CLOEXEC)) if is_same else None
    except OSError:
        handle = None
    return FrameCache(slots, shape, handle)
