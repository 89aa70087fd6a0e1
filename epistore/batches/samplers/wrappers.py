"""Accelerate and Lightning wrap a loader's sampler, and share what it gives among the ranks themselves.

A sampler that also took its rank's share would lose most of each epoch. Neither library tells a sampler
that it is wrapped, and a script may use loaders with and without them, so the sampler looks at its callers.
"""

import inspect
from typing import NamedTuple

from epistore.batches.samplers.ranks import Ranks

_LIGHTNING = ("lightning", "lightning_fabric", "pytorch_lightning")


class Wrapper(NamedTuple):
    """`ranks` share the order. They take turns over its batches, unless each batch is split among them."""

    ranks: int
    splits_batches: bool = False
    can_resume: bool = True


def calling_wrapper() -> Wrapper | None:
    """The wrapper from which the running code was called, if there is one."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        owner = frame.f_code.co_qualname.partition(".")[0]
        if package == "accelerate" and owner == "BatchSamplerShard":
            shard = frame.f_locals["self"]
            return Wrapper(shard.num_processes, shard.split_batches)
        if package == "accelerate" and owner == "DataLoaderDispatcher":  # one rank reads for all
            return Wrapper(Ranks().world_size, getattr(frame.f_locals["self"], "split_batches", False))
        if package in _LIGHTNING and owner.endswith("DistributedSamplerWrapper"):
            ranks = getattr(frame.f_locals["self"], "num_replicas", None)  # unset while it is being made
            return Wrapper(ranks or Ranks().world_size, can_resume=False)
    return None
