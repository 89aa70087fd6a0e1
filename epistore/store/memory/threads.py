"""Threads for readers, which a fork leaves behind."""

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


def decoders() -> int:
    """As many as torch may use, which is one in a DataLoader's worker."""
    torch: Any = sys.modules.get("torch")
    return min(_MOST_DECODERS, torch.get_num_threads()) if torch else 1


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
