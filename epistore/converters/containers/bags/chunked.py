"""What MCAP and ROS 1 files share: records in blocks, each of which may be compressed."""

import bz2
import contextlib
import os
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from struct import error as StructError
from typing import IO, Any, NamedTuple

import lz4.frame
import zstandard

from epistore.converters.containers.bags.base import BagFile, damaged
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_CHUNK_BYTES
from epistore.schemas.wording import byte_size

_PIECE = 1 << 20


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
        self._open = threading.local()  # each thread's handle, and the chunk that it unpacked last

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_open"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _open=threading.local())

    def close(self) -> None:
        self._open = threading.local()

    def add_chunk(self, start: int, size: int, unpacked: int, compression: str, checksum: int = 0) -> int:
        """Returns the number of the block. Of a chunk that the file ends in, the start is kept."""
        if compression and unpacked > MAX_CHUNK_BYTES:
            raise damaged(f"a chunk claims {byte_size(unpacked)}, and the limit is {byte_size(MAX_CHUNK_BYTES)}")
        is_cut = start + size > self.size
        if is_cut:
            size, checksum = max(0, self.size - start), 0
        self.blocks.append(Block(start, size, unpacked if compression else size, compression, checksum, is_cut))
        return len(self.blocks) - 1

    def span(self, number: int, offset: int, size: int) -> memoryview:
        """Bytes of a block's records. There are fewer where the block ends before."""
        block = self.blocks[number]
        if block.compression:
            return self._unpacked(number)[offset : offset + size]
        size = min(size, block.size - offset)
        return memoryview(self._bytes(block.start + offset, size) if size > 0 else b"")

    def length(self, number: int) -> int:
        """The bytes of a block's records."""
        block = self.blocks[number]
        return len(self._unpacked(number)) if block.compression else block.size

    def check(self, block: int) -> None:
        own = self.blocks[block]
        if not own.checksum:
            return
        checksum = 0
        for offset in range(0, own.unpacked, _PIECE):
            checksum = zlib.crc32(self.span(block, offset, _PIECE), checksum)
        if checksum != own.checksum:
            raise damaged(f"the chunk at byte {own.start:,} does not match its checksum")

    def _bytes(self, start: int, size: int) -> bytes:
        if not hasattr(self._open, "handle"):
            self._open.handle = _Handle(self.path)
        return os.pread(self._open.handle.descriptor, size, start)

    def _unpacked(self, number: int) -> memoryview:
        if getattr(self._open, "number", None) != number:
            block = self.blocks[number]
            self._open.records = memoryview(_unpack(self._bytes(block.start, block.size), block))
            self._open.number = number
        records: memoryview = self._open.records
        return records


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
