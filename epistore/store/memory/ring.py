"""The live buffer: whole episodes in a ring of shared memory, with one writer and any number of readers.

It is guarded by file locks, which the system drops with their process, so no death leaves a reader waiting.
"""

import contextlib
import fcntl
import mmap
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from epistore.schemas.errors import DataError, StoreError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.wording import byte_size
from epistore.store.writing import atomic

_FIELDS, _MEMORY, _GATE, _TEXTS = "fields.json", "memory", "gate", "texts.jsonl"


@contextlib.contextmanager
def locked(path: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)  # anew, since threads and forks would share a kept one's lock
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _sizes(fields: Mapping[str, Field], capacity: int) -> list[int]:
    """Bytes of the header, the table of episodes and each field."""
    sizes = [16, 16 * capacity, *(capacity * field.row_bytes for field in fields.values())]
    return [-(-size // 64) * 64 for size in sizes]


class Ring:
    """Episodes are numbered as they come, and each lies in one piece. The oldest make way."""

    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder, self._capacity = folder, capacity
        self.fields = msgspec.json.decode((folder / _FIELDS).read_bytes(), type=dict[str, Field])
        with (folder / _MEMORY).open("r+b") as file:
            memory = mmap.mmap(file.fileno(), 0)
        offsets = np.cumsum(_sizes(self.fields, capacity)).tolist()
        self._held = np.ndarray(2, np.int64, memory)  # the oldest episode's number, and one past the newest's
        self._table = np.ndarray((capacity, 2), np.int64, memory, offsets[0])  # first step, and length
        self.arrays: dict[str, Array] = {
            name: np.ndarray((capacity, *field.shape), field.dtype, memory, offset)
            for (name, field), offset in zip(self.fields.items(), offsets[1:], strict=False)
        }

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _FIELDS).exists()

    @classmethod
    def create(cls, folder: Path, capacity: int, fields: Mapping[str, Field]) -> "Ring":
        size = sum(_sizes(fields, capacity))
        try:
            with (folder / _MEMORY).open("wb") as file:
                file.truncate(size)
                if hasattr(os, "posix_fallocate"):  # else a full /dev/shm is a crash at some later write
                    os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            (folder / _MEMORY).unlink()
            cause = f"{capacity:,} steps need {byte_size(size)} of shared memory: {error.strerror}."
            raise StoreError(cause, "Lower capacity, or enlarge it (Docker: --shm-size).") from None
        for name in (_GATE, _TEXTS):
            (folder / name).touch()
        atomic.replace(folder / _FIELDS, msgspec.json.encode(fields))
        return cls(folder, capacity)

    @contextlib.contextmanager
    def holding(self, mode: int = fcntl.LOCK_SH) -> Iterator[None]:
        """Readers queue at the gate behind a waiting writer, which they would otherwise starve."""
        with contextlib.ExitStack() as stack:
            with locked(self._folder / _GATE, fcntl.LOCK_EX):
                stack.enter_context(locked(self._folder / _MEMORY, mode))
            yield

    @property
    def numbers(self) -> range:
        return range(*self._held.tolist())

    def spans(self) -> tuple[Ints, Ints]:
        """The first row and the length of each of `numbers`."""
        firsts, lengths = self._table[np.arange(*self._held) % self._capacity].T
        return firsts % self._capacity, lengths

    def texts(self) -> list[tuple[str, str]]:
        """Each text with the field that numbers it, in the order of those numbers."""
        with self.holding():
            return msgspec.json.Decoder(tuple[str, str]).decode_lines((self._folder / _TEXTS).read_bytes())

    def put(self, arrays: Mapping[str, Array], length: int, new_texts: list[tuple[str, str]]) -> None:
        capacity, (oldest, number) = self._capacity, self._held.tolist()
        if length > capacity:
            raise DataError(f"it has {length:,} steps, but the buffer holds {capacity:,}.", "Raise capacity.")
        first = int(self._table[(number - 1) % capacity].sum())  # counted over all laps
        if first % capacity + length > capacity:
            first += -first % capacity
        while oldest < number and self._table[oldest % capacity, 0] < first + length - capacity:
            oldest += 1
        with self.holding(fcntl.LOCK_EX):  # in an order that is sound wherever the writer dies
            self._held[0] = oldest
            if new_texts:
                with (self._folder / _TEXTS).open("ab") as file:
                    file.write(msgspec.json.Encoder().encode_lines(new_texts))
            for name, target in self.arrays.items():
                target[first % capacity : first % capacity + length] = arrays[name]
            self._table[number % capacity] = first, length
            self._held[1] = number + 1
