"""What MCAP and ROS 1 files share: records in blocks, each of which may be compressed."""

import bz2
import contextlib
import os
import threading
import zlib
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from struct import error as StructError
from typing import IO, Any, NamedTuple

import lz4.frame
import numpy as np
import zstandard

from epistore.converters.containers.bags.base import BagFile, damaged
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints
from epistore.schemas.limits import MAX_CHUNK_BYTES
from epistore.schemas.wording import byte_size

_AHEAD = 3  # chunks


class Block(NamedTuple):
    """`size` bytes from `start`, which hold `unpacked` bytes of records. A `checksum` of 0 is none."""

    start: int
    size: int
    unpacked: int
    compression: str = ""
    checksum: int = 0
    is_cut: bool = False


class ChunkedFile(BagFile):
    """Block 0 is the whole file, for records that are in no chunk. `index` adds the chunks."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size = path.stat().st_size
        self.blocks = [Block(0, self.size, self.size)]
        self._open = _Open()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_open"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _open=_Open())

    def close(self) -> None:
        self._open = _Open()

    def add_chunk(self, start: int, size: int, unpacked: int, compression: str, checksum: int = 0) -> int:
        """Returns the number of the block. Of a chunk that the file ends in, the start is kept."""
        if unpacked > MAX_CHUNK_BYTES:
            raise damaged(
                f"a chunk claims {byte_size(unpacked)}, and the limit is {byte_size(MAX_CHUNK_BYTES)}"
            )
        is_cut = start + size > self.size
        if is_cut:
            size, checksum = max(0, self.size - start), 0
        self.blocks.append(
            Block(start, size, unpacked if compression else size, compression, checksum, is_cut)
        )
        return len(self.blocks) - 1

    @abstractmethod
    def message_at(self, block: "Records", offset: int) -> memoryview:
        """The message whose record starts there."""

    def read(self, block: int, offset: int) -> memoryview:
        return self.message_at(self._view(block), offset)

    def read_many(self, blocks: Ints, offsets: Ints) -> Iterator[memoryview]:
        """A thread reads, unpacks and checks the next chunks while the caller decodes."""
        numbers, starts = np.unique(blocks, return_index=True)
        chunks = iter(numbers[numbers > 0].tolist())
        with ThreadPoolExecutor(1) as thread:
            loading = deque(thread.submit(self._checked, number) for number in islice(chunks, _AHEAD))
            for number, own in zip(numbers.tolist(), np.split(offsets, starts[1:]), strict=False):
                if number > 0:
                    self._open.records, self._open.number = loading.popleft().result(), number
                    loading.extend(thread.submit(self._checked, later) for later in islice(chunks, 1))
                yield from map(partial(self.message_at, self._view(number)), own.tolist())

    def span(self, number: int, offset: int, size: int) -> memoryview:
        """Bytes of a block's records. There are fewer where the block ends before."""
        return self._view(number)[offset : offset + size]

    def length(self, number: int) -> int:
        """The bytes of a block's records."""
        block = self.blocks[number]
        return len(self._records(number)) if block.compression else block.size

    def _view(self, number: int) -> "Records":
        block = self.blocks[number]
        if block.compression or self._open.number == number:
            return self._records(number)
        return _OnDisk(block, self._bytes)

    def _records(self, number: int) -> memoryview:
        if self._open.number != number:
            self._open.records, self._open.number = self._loaded(self.blocks[number]), number
        return self._open.records

    def _checked(self, number: int) -> memoryview:
        block = self.blocks[number]
        records = self._loaded(block)
        if block.checksum and zlib.crc32(records) != block.checksum:
            raise damaged(f"the chunk at byte {block.start:,} does not match its checksum")
        return records

    def _loaded(self, block: Block) -> memoryview:
        data = self._bytes(block.start, block.size)
        return memoryview(_unpack(data, block) if block.compression else data)

    def _bytes(self, start: int, size: int) -> bytes:
        if self._open.handle is None:
            self._open.handle = _Handle(self.path)
        return os.pread(self._open.handle.descriptor, size, start)


@dataclass(slots=True)
class _OnDisk:
    """The records of a block that is not compressed, read as they are sliced."""

    block: Block
    read: Callable[[int, int], bytes]

    def __getitem__(self, part: slice) -> memoryview:
        size = min(part.stop, self.block.size) - part.start
        is_inside = size > 0 and part.start >= 0
        return memoryview(self.read(self.block.start + part.start, size) if is_inside else b"")


Records = memoryview | _OnDisk


class _Open(threading.local):
    """A thread's handle, and the chunk that it loaded last."""

    handle: "_Handle | None" = None
    number = -1
    records = memoryview(b"")


class _Handle:
    """A file that is closed with its last reference, as when its thread ends."""

    descriptor = -1

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)

    def __del__(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)


def _unpack(data: bytes, block: Block) -> bytes:
    """No more than the block declares, whatever the data would give."""
    try:
        if block.compression == "zstd":
            stream: IO[bytes] = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            records = stream.read(block.unpacked)
        elif block.compression == "lz4":
            records = lz4.frame.LZ4FrameDecompressor().decompress(data, block.unpacked)
        elif block.compression == "bz2":
            records = bz2.BZ2Decompressor().decompress(data, block.unpacked)
        else:
            cause = f"its chunks are compressed with '{block.compression}', and not with zstd, lz4 or bz2."
            raise DataError(cause, "Save it again with one of those, or with none.")
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise damaged(f"the chunk at byte {block.start:,} cannot be unpacked ({error})") from None
    if len(records) < block.unpacked and not block.is_cut:
        raise damaged(f"the chunk at byte {block.start:,} is shorter than it says")
    return records


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    """Turns the errors of a record that makes no sense into DataError."""
    try:
        yield
    except DataError:
        raise
    except (StructError, ValueError, KeyError, OverflowError, EOFError) as error:
        raise damaged(f"a record cannot be read ({error})") from None
