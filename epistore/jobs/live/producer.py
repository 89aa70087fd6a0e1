"""The process that fills a live buffer from a user's function, and may record what it yields."""

import contextlib
import itertools
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from epistore.jobs.live.episodes import Numbers, spread
from epistore.schemas.errors import DataError, EpistoreError
from epistore.store.memory.ring import Ring
from epistore.store.writing import atomic

FUNCTION, ALIVE, DONE, ERROR = "function", "alive", "done", "error"  # files in the producer's folder
GRACE_SECONDS = 1.0


def serve(folder: str, capacity: int, record: str, alive: int) -> None:
    # The lock on this file tells that the producer lives, so a simulator's own processes must not hold it.
    os.set_inheritable(alive, False)
    os.register_at_fork(after_in_child=lambda: os.dup2(2, alive))
    producer = _Producer(Path(folder), capacity, record)
    watcher = threading.Thread(target=producer.finish_when_told)
    watcher.start()
    producer.run()  # in the main thread, which some simulators need
    watcher.join()


class _Producer:
    def __init__(self, folder: Path, capacity: int, record: str) -> None:
        self._folder = folder
        self._capacity = capacity
        self._stop = threading.Event()
        self._stopped = threading.Event()
        self._handover: queue.Queue[Any] = queue.Queue()
        self._recorder = threading.Thread(target=self._record, args=(record,)) if record else None

    def run(self) -> None:
        if self._recorder:
            self._recorder.start()
        try:
            self._fill(pickle.loads((self._folder / FUNCTION).read_bytes()))
            (self._folder / DONE).touch()
        except BaseException as error:
            self._report(error)
        self._handover.put(None)
        self._stopped.set()

    def _fill(self, produce: Callable[[], Iterable[Any]]) -> None:
        numbers = Numbers()
        ring = None
        episodes = produce()
        for index, given in enumerate(episodes):
            if self._stop.is_set():
                break
            known = {name: len(labels) for name, labels in numbers.labels.items()}
            try:
                episode = spread(given)
                arrays, length = numbers.of(episode)
                if not length:
                    raise DataError("it has no steps.", "Yield only episodes that have some.")
                texts = [(n, t) for n, own in numbers.labels.items() for t in list(own)[known[n] :]]
                ring = ring or Ring.create(self._folder, self._capacity, numbers.fields)
                if self._recorder and length <= self._capacity:  # first, so that all that is seen is kept
                    self._handover.put(episode)
                    self._handover.join()
                ring.put(arrays, length, texts)
            except DataError as error:
                raise error.at(episode=index) from None
        if hasattr(episodes, "close"):
            episodes.close()

    def _record(self, path: str) -> None:
        def handed() -> Iterator[Any]:
            while (episode := self._handover.get()) is not None:
                yield episode
                self._handover.task_done()

        try:
            from epistore.jobs.convert.run import convert

            episodes = handed()
            if first := list(itertools.islice(episodes, 1)):
                convert(itertools.chain(first, episodes), path, overwrite=True, windows=False)
        except BaseException as error:
            self._report(error, "Recording failed: ")

    def _report(self, error: BaseException, lead: str = "") -> None:
        text = str(error) if isinstance(error, EpistoreError) else "".join(traceback.format_exception(error))
        with contextlib.suppress(OSError), atomic.replacing(self._folder / ERROR) as partial:
            partial.write_text(lead + text, errors="backslashreplace")

    def finish_when_told(self) -> None:
        """Told by a byte, or by the end of the pipe when the consumer dies. The function may be stuck."""
        orphaned = not os.read(0, 1)
        self._stop.set()
        self._stopped.wait(GRACE_SECONDS)
        self._handover.put(None)
        if self._recorder and self._recorder.ident:
            self._recorder.join()
        if orphaned:
            shutil.rmtree(self._folder, ignore_errors=True)
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        os.killpg(0, signal.SIGKILL)
