"""TFRecord and array_record files, behind one interface."""

import contextlib
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

import google_crc32c

from epistore.schemas.errors import DataError, UsageError, missing_extra
from epistore.schemas.limits import MAX_RECORD_BYTES
from epistore.schemas.wording import byte_size

COPY_AGAIN = "Download the shard again, or add --skip-bad to go on without what is damaged."
_HEADER = struct.Struct("<QI")  # the payload's length, and the checksum of that number
_CHECKSUM = struct.Struct("<I")


def damaged(cause: str) -> DataError:
    return DataError(cause, COPY_AGAIN, flags=["--skip-bad"])


class Shard(ABC):
    """An open file of records. A record's address is a number that finds it again."""

    @abstractmethod
    def addresses(self) -> Iterator[int]:
        """Those of all records, in order. An error means that no further record can be found."""

    @abstractmethod
    def record(self, address: int) -> bytes:
        """A whole record, once its checksum is right."""

    @abstractmethod
    def part(self, address: int, start: int, stop: int) -> bytes:
        """Some bytes of a record that has been checked before."""

    @abstractmethod
    def close(self) -> None:
        """Closes the file."""


class TFRecordShard(Shard):
    """Records end to end, with no index. An address is the offset of a record's header."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def addresses(self) -> Iterator[int]:
        address, size = 0, self._path.stat().st_size
        while address < size:
            following = address + _HEADER.size + self._length(address) + _CHECKSUM.size
            if following > size:
                raise damaged(f"the shard is cut off in the record at byte {address:,}.")
            yield address
            address = following

    def record(self, address: int) -> bytes:
        length = self._length(address)
        payload = self.part(address, 0, length)
        if _CHECKSUM.pack(_masked_crc(payload)) != self.part(address, length, length + _CHECKSUM.size):
            raise damaged(f"the record at byte {address:,} does not match its checksum.")
        return payload

    def part(self, address: int, start: int, stop: int) -> bytes:
        return self._read(address + _HEADER.size + start, stop - start)

    def close(self) -> None:
        """No handle is kept between reads."""

    def _length(self, address: int) -> int:
        header = self._read(address, _HEADER.size)
        length, checksum = _HEADER.unpack(header)
        if checksum != _masked_crc(header[:8]):
            if header.startswith(b"version http"):
                raise DataError("this is a Git LFS pointer, not the data.", "Fetch it with `git lfs pull`.")
            raise damaged(f"the length of the record at byte {address:,} does not match its checksum.")
        if length > MAX_RECORD_BYTES:
            raise damaged(f"a record has {byte_size(length)}, past the limit of 2 GiB.")
        return int(length)

    def _read(self, offset: int, size: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
        if len(data) < size:
            raise damaged(f"the shard is cut off at byte {offset + len(data):,}.")
        return data


class ArrayRecordShard(Shard):
    """Compressed records with an index, whose library checks hashes. An address is a record's number."""

    def __init__(self, path: Path) -> None:
        try:
            from array_record.python.array_record_module import ArrayRecordReader
        except ImportError:
            raise UsageError(
                "its shards are array_record files.", missing_extra("array-record", "rlds"), file=path.parent
            ) from None
        self._last = (-1, b"")
        with self._translated_errors():
            self._reader = ArrayRecordReader(os.fspath(path), "readahead_buffer_size:0,max_parallelism:0")

    def addresses(self) -> Iterator[int]:
        with self._translated_errors():
            if not self._reader.ok():
                self._reader.close()  # which raises the reason
            return iter(range(self._reader.num_records()))

    def record(self, address: int) -> bytes:
        if self._last[0] != address:
            with self._translated_errors():
                self._last = (address, self._reader.read([address])[0])
        return self._last[1]

    def part(self, address: int, start: int, stop: int) -> bytes:
        return self.record(address)[start:stop]

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # it repeats the error of an earlier read
            self._reader.close()

    @contextlib.contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, IndexError, ValueError) as error:
            raise damaged(f"the shard cannot be read: {str(error).partition(';')[0]}.") from None


SHARD_TYPES: dict[str, Callable[[Path], Shard]] = {
    "tfrecord": TFRecordShard,
    "array_record": ArrayRecordShard,
}


def framed(payload: bytes) -> bytes:
    """A record as a TFRecord file holds it."""
    header = _HEADER.pack(len(payload), _masked_crc(len(payload).to_bytes(8, "little")))
    return header + payload + _CHECKSUM.pack(_masked_crc(payload))


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
