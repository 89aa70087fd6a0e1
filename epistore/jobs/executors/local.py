"""Running independent tasks on the cores of this machine.

The calling process takes tasks too, which means that nothing ever waits for a helper to start.
"""

import pickle
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from epistore.jobs.executors.allocator import keep_freed_memory
from epistore.schemas.errors import EpistoreError
from epistore.schemas.failures import interrupts
from epistore.schemas.windows import whole_number
from epistore.store.memory.threads import usable_cores
from epistore.store.processes import Helper, HelperDied

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_current: Callable[[Any], Any]  # in a worker, the latest map's function with its shared argument


class Executor:
    """Up to `workers` processes, this one included. Use it as a context manager."""

    is_cluster = False

    def __init__(self, workers: int | None = None) -> None:
        self.workers = usable_cores() if workers is None else max(1, whole_number("workers", workers, 0))
        self._helpers: list[_Worker] = []

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        while self._helpers:
            self._helpers.pop().stop()

    @property
    def has_workers(self) -> bool:
        """Whether `map` sends tasks to other processes."""
        return self.is_cluster or bool(self._helpers)

    def share(self, folder: Path) -> None:
        """Says that every task must see a folder, as all on this machine do."""

    def expect(self, tasks: int) -> None:
        """Starts helpers for that many tasks' worth of work. Without it, `map` uses this process alone."""
        while len(self._helpers) < min(self.workers, tasks) - 1:
            self._helpers.append(_Worker())

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        done: Callable[[Item, Result], None] | None = None,
    ) -> list[Result]:
        """`function(shared, item)` for each item, in order; `done` hears of each result as it comes.

        If tasks fail, the error of the first among them is raised, whatever the number of workers.
        """
        job = _TaskQueue(items, done)
        run = partial(function, shared)
        if self._helpers and len(items) > 1:
            setup = pickle.dumps(run, pickle.HIGHEST_PROTOCOL)
            for helper in self._helpers:
                helper.jobs.put((job, setup))
        job.work(run)
        return job.wait()


class _TaskQueue:
    def __init__(self, items: Sequence[Any], done: Callable[[Any, Any], None] | None) -> None:
        self.waiting = deque(enumerate(items))
        self._done = done
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, Exception] = {}
        self._running = 0
        self._changed = threading.Condition()

    def work(self, run: Callable[[Any], Any]) -> None:
        while True:
            interrupts.check()
            with self._changed:
                if not self.waiting or self._errors:
                    return
                index, item = self.waiting.popleft()
                self._running += 1
            try:
                self._results[index] = run(item)
                if self._done is not None:
                    with self._changed:
                        self._done(item, self._results[index])
            except Exception as error:
                self._errors[index] = error
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()

    def wait(self) -> list[Any]:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)
        if self._errors:
            raise self._errors[min(self._errors)]
        return self._results


class _Worker:
    """A helper process, and the thread that feeds it."""

    def __init__(self) -> None:
        self._helper = Helper(**_ONE_THREAD)
        self.jobs: queue.SimpleQueue[tuple[_TaskQueue, bytes] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def _feed(self) -> None:
        if self._succeeds(_warm_up):
            for job, setup in iter(self.jobs.get, None):
                if job.waiting and self._succeeds(_set_up, setup):
                    job.work(self._run)

    def _succeeds(self, function: Callable[..., None], *arguments: Any) -> bool:
        try:
            self._helper.call(function, *arguments)
        except Exception:  # it holds no task, so the others simply do its share
            return False
        return True

    def _run(self, item: Any) -> Any:
        try:
            return self._helper.call(_run_task, item)
        except HelperDied as status:
            raise EpistoreError(
                f"a worker process died (exit status {status}).",
                "If the machine ran out of memory, run again with fewer --workers.",
            ) from None

    def stop(self) -> None:
        self._helper.close()
        self.jobs.put(None)
        self._thread.join()


def _warm_up() -> None:
    keep_freed_memory()
    import_module("epistore.jobs.convert.write")  # while the parent is still scanning


def _set_up(setup: bytes) -> None:
    global _current
    _current = pickle.loads(setup)


def _run_task(item: Any) -> Any:
    return _current(item)
