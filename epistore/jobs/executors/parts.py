"""Running tasks that are each sent only the episodes that they read."""

import io
import pickle
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from epistore.jobs.executors.local import Executor, Item, Result, Shared
from epistore.schemas.parts import SharedByParts, part_of
from epistore.schemas.source import Source

_SENT_WITH_TASK = 1 << 16  # bytes of a whole source. A larger one is left in a file, and loaded once.
_Whole = bytes | str  # a pickle, or the file that has it


def map_parts(
    executor: Executor,
    function: Callable[[Shared, Source, Item], Result],
    shared: Shared,
    source: Source,
    tasks: Sequence[tuple[range, Item]],
    scratch: Path | None,
    done: Callable[[Item, Result], None] | None = None,
) -> list[Result]:
    """Like `Executor.map`, but each item comes with some episodes, and `function` gets a source of those.

    A part is made only when its task starts, so there are never more of them than workers.
    On a cluster, every node must see `scratch`.
    """

    def tell(order: _Order, result: Result) -> None:
        if done is not None:
            done(order.item, result)

    with tempfile.TemporaryDirectory(dir=scratch) as folder, closing(Receiver(function, shared)) as receiver:
        sender = _Sender(source, Path(folder), executor.has_workers)
        orders = [_Order(episodes, item, sender) for episodes, item in tasks]
        return executor.map(Receiver.run, receiver, orders, tell)


class _Sender:
    """Pickles parts. A source that a part holds whole is pickled once, however many parts hold it."""

    def __init__(self, source: Source, scratch: Path, has_workers: bool) -> None:
        self._source, self._scratch, self.has_workers = source, scratch, has_workers
        self._wholes: dict[int, tuple[object, _Whole]] = {}  # by id, which holding the object keeps unique
        self._lock = threading.Lock()

    def part(self, episodes: range) -> Source:
        return part_of(self._source, np.arange(episodes.start, episodes.stop))

    def pack(self, episodes: range) -> bytes:
        packed = io.BytesIO()
        with self._lock:
            _Packer(packed, self._whole).dump(self.part(episodes))
        return packed.getvalue()

    def _whole(self, source: object) -> _Whole:
        if id(source) not in self._wholes:
            data = pickle.dumps(source, pickle.HIGHEST_PROTOCOL)
            self._wholes[id(source)] = source, data if len(data) <= _SENT_WITH_TASK else self._save(data)
        return self._wholes[id(source)][1]

    def _save(self, data: bytes) -> str:
        with tempfile.NamedTemporaryFile(suffix=".source", dir=self._scratch, delete=False) as file:
            file.write(data)
        return file.name


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, whole: Callable[[object], _Whole]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._whole = whole

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, SharedByParts) or (isinstance(value, Source) and not value.is_part):
            return _load_whole, (self._whole(value),)
        return NotImplemented


def _load_whole(packed: _Whole) -> Any:
    return pickle.loads(packed if isinstance(packed, bytes) else Path(packed).read_bytes())


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, whole: Callable[[_Whole], Any]) -> None:
        super().__init__(io.BytesIO(packed))
        self._whole = whole

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._whole if found is _load_whole else found


@dataclass
class _Order:
    """A task. Pickling it, on its way to a worker, puts its part in the place of the sender."""

    episodes: range
    item: Any
    supply: _Sender | bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _Order, (self.episodes, self.item, self.packed())

    def packed(self) -> bytes:
        return self.supply if isinstance(self.supply, bytes) else self.supply.pack(self.episodes)


class Receiver:
    """Runs tasks in one process. Its last part stays open, as the next task may go on in the same video."""

    def __init__(self, function: Callable[[Any, Source, Any], Any], shared: Any) -> None:
        self.function, self._shared = function, shared
        self._episodes = range(0)
        self._part: Source | None = None
        self._loaded: dict[_Whole, Any] = {}  # what the last part holds whole, which the next takes over

    def run(self, order: _Order) -> Any:
        if self._part is None or order.episodes != self._episodes:
            self.close()
            self._part, self._episodes = self._open(order), order.episodes
        return self.function(self._shared, self._part, order.item)

    def _open(self, order: _Order) -> Source:
        """Beside workers, this process reads a copy too: other threads pickle the original meanwhile."""
        if isinstance(order.supply, _Sender) and not order.supply.has_workers:
            return order.supply.part(order.episodes)
        earlier, self._loaded = self._loaded, {}

        def whole(packed: _Whole) -> Any:
            self._loaded[packed] = earlier[packed] if packed in earlier else _load_whole(packed)
            return self._loaded[packed]

        part: Source = _Unpacker(order.packed(), whole).load()
        return part

    def close(self) -> None:
        if self._part is not None:
            self._part.close()
        self._part = None
