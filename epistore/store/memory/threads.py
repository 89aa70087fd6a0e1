"""Threads for readers, which a fork leaves behind."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_DECODERS = 4
_MOST_THREADS = 32


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "epistore")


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
    others = [_pool(os.getpid()).submit(function, item) for item in items[1:]]
    try:
        return [*map(function, items[:1]), *(other.result() for other in others)]
    finally:
        wait(others)
