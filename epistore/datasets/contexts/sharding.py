"""Accelerate's `IterableDatasetShard`, which takes every rank to have the same stream.

Of each group of items it keeps one rank's part and throws the rest away. Here every rank has a stream of its
own, so each part of a group is filled with the same items, and nothing that was drawn is lost.
"""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

Drawn = TypeVar("Drawn")


def calling_shard() -> Any:
    """The shard from which the running code was called, or None. It tells a dataset in no other way."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "accelerate" and frame.f_code.co_qualname.startswith("IterableDatasetShard."):
            return frame.f_locals["self"]
    return None


def for_every_part(items: Iterator[Drawn], shard: Any) -> Iterator[Drawn]:
    """A last part that is short is filled with repeats unless it is to be dropped, as Accelerate does."""
    size = shard.batch_size // shard.num_processes if shard.split_batches else shard.batch_size
    while part := list(itertools.islice(items, size)):
        if len(part) < size and shard.drop_last:
            return
        whole = list(itertools.islice(itertools.cycle(part), size))
        yield from whole * shard.num_processes
