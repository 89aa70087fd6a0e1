"""Lines that go to object storage in batches, so that a request carries many and nobody waits for it."""

import threading
import uuid
from collections.abc import Callable

from epistore.schemas.errors import RemoteError, StoreError
from epistore.store.memory import threads
from epistore.store.remote.location import Remote

BATCH_SECONDS = 5.0


class BatchedLines:
    """Each batch is an object under `prefix`, which a thread writes `BATCH_SECONDS` after its first line.

    `check` raises once this process may no longer write there.
    """

    def __init__(self, prefix: Remote, check: Callable[[], None]) -> None:
        self._prefix, self._check = prefix, check
        self._lines: list[bytes] = []
        self._timer: threading.Timer | None = None
        self._adding = threading.Lock()
        self._writing = threading.Lock()

    def add(self, line: bytes) -> None:
        with self._adding:
            self._lines.append(line)
            if self._timer is None:
                self._timer = threading.Timer(BATCH_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        """Writes the lines that wait. If that fails, they go with the next batch."""
        with self._writing:
            lines = self._take()
            try:
                if lines:
                    self._check()
                    (self._prefix / uuid.uuid4().hex).write_bytes(b"\n".join(lines))
            except (RemoteError, StoreError):
                with self._adding:
                    self._lines += lines

    def drop(self) -> None:
        """Forgets the lines that wait. No batch is written after this returns."""
        with self._writing:
            self._take()

    def written(self) -> list[bytes]:
        """The lines of every batch, in no order."""
        objects = [self._prefix / name for name in self._prefix.listing()]
        return [
            line for batch in threads.in_parallel(Remote.read_bytes, objects) for line in batch.split(b"\n")
        ]

    def _take(self) -> list[bytes]:
        with self._adding:
            if self._timer is not None:
                self._timer.cancel()
            lines, self._lines, self._timer = self._lines, [], None
        return lines
