"""The db3 files of ROS 2, which are SQLite databases with a table of topics and one of messages."""

import contextlib
import itertools
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.containers.bags.base import ENTRY, BagFile, Channel, Index, damaged

MAGIC = b"SQLite format 3\0"
_ENTRIES = "SELECT topic_id, timestamp, 0, id FROM messages"


class SqliteFile(BagFile):
    """The file is opened as immutable, so that nothing is written beside it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SqliteFile, (self.path,)

    def index(self) -> Index:
        with self._database() as database:
            index = Index(_channels(database), is_cut=self._is_cut())
            rows = _whole_rows(database) if index.is_cut else database.execute(f"{_ENTRIES} ORDER BY id")
            try:
                index.entries = np.fromiter(rows, ENTRY)
            except (TypeError, ValueError):
                raise damaged("a message has no topic or no time") from None
        return index

    def read(self, block: int, offset: int) -> memoryview:
        with (
            self._database() as database,
            database.blobopen("messages", "data", offset, readonly=True) as blob,
        ):
            return memoryview(blob.read())

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._connection is None:
                    address = f"{self.path.resolve().as_uri()}?immutable=1"
                    self._connection = sqlite3.connect(address, uri=True, check_same_thread=False)
                    self._connection.execute("PRAGMA writable_schema = ON")  # or a cut file is refused whole
                yield self._connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise damaged(error) from None

    def _is_cut(self) -> bool:
        """Whether the file has fewer pages than its header says."""
        with self.path.open("rb") as file:
            header = file.read(32)
        page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
        return self.path.stat().st_size < pages * (65536 if page_size == 1 else page_size)


def _channels(database: sqlite3.Connection) -> dict[int, Channel]:
    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchall():
        query = (
            "SELECT topic_type, CAST(encoded_message_definition AS BLOB), encoding FROM message_definitions"
        )
        definitions = {name: (text or b"", language) for name, text, language in database.execute(query)}
    topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {
        number: Channel(str(topic), str(name), str(encoding), *definitions.get(name, (b"", "")))
        for number, topic, name, encoding in topics
    }


def _whole_rows(database: sqlite3.Connection) -> Iterator[tuple[int, ...]]:
    """The entries up to the first message that is not all there. A recorder numbers them from 1."""
    query = "SELECT topic_id, timestamp, data FROM messages WHERE id = ?"
    with contextlib.suppress(sqlite3.DatabaseError):
        for number in itertools.count(1):
            row = database.execute(query, (number,)).fetchone()
            if row is None or row[0] is None:
                return
            yield row[0], row[1], 0, number
