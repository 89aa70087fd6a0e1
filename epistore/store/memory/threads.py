"""Threads for readers, which a fork leaves behind."""

import math
import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_DECODERS = 4
_MOST_THREADS = 32


@cache
def _pool(pid: int, size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "epistore")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decoders() -> int:
    """As many as torch may use, or without it as there are cores. A loader's worker process has one."""
    torch: Any = sys.modules.get("torch")
    if torch:
        return int(min(_MOST_DECODERS, torch.get_num_threads()))
    if multiprocessing.parent_process() or os.environ.get("OMP_NUM_THREADS") == "1":
        return 1
    return min(_MOST_DECODERS, usable_cores())


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The calling thread takes the first item. All have ended when this returns or raises."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    others = [_pool(os.getpid(), _MOST_THREADS).submit(function, item) for item in items[1:]]
    try:
        return [*map(function, items[:1]), *(other.result() for other in others)]
    finally:
        wait(others)


def parts(count: int, most: int) -> list[slice]:
    """`count` rows in at most that many parts of one size, or in one where a single thread decodes."""
    size = max(1, math.ceil(count / max(1, most if decoders() > 1 else 1)))
    return [slice(start, start + size) for start in range(0, count, size)]


def begin(function: Callable[[Item], object], items: Iterable[Item]) -> Callable[[], None]:
    """Other decoders start on the items at once. The function that is returned does the rest, and waits.

    The caller never waits for a thread that has not started, so a busy machine costs it nothing.
    """
    waiting = deque(items)

    def work() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            function(item)

    def finish() -> None:
        try:
            work()
        finally:
            waiting.clear()
            for other in others:
                if not other.cancel():
                    other.result()

    helpers = decoders() - 1
    others = [_pool(os.getpid(), helpers).submit(work) for _ in range(min(helpers, len(waiting) - 1))]
    return finish
