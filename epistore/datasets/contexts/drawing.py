"""Drawing one batch of contexts, from a source of ours or from any object that has `sample_context`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from epistore.batches.contexts.layout import Key
from epistore.batches.contexts.sampling import Drawn, Sampler
from epistore.batches.contexts.source import ContextSource
from epistore.schemas.contexts import ContextSpec
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array


def draw(
    source: ContextSource, sampler: Sampler, count: int, rng: Callable[[], np.random.Generator]
) -> Drawn:
    """Waits for a source that may yet get enough episodes. Charges no budget."""
    since = time.monotonic()
    while True:
        with source.hold() as held:
            if source.ledger:
                source.ledger.follow(held)
            sampler.follow(held)
            if (obstacle := sampler.obstacle(count)) is None:
                return sampler.draw(rng(), count)
        if not source.wait_for_more(held, since):
            raise obstacle


def as_tensordict(
    arrays: dict[Key, Array], *, batched: bool = True, has_slots: bool = True
) -> TensorDictBase:
    """Unless `batched`, the first context alone. `has_slots` tells whether the batch shape includes them."""
    nested: dict[str, Any] = {}
    for key, values in arrays.items():
        level = nested
        for name in key[:-1]:
            level = level.setdefault(name, {})
        level[key[-1]] = torch.from_numpy(values if batched else values[0])
    shape = nested["valid"].shape
    return TensorDict(nested, shape if has_slots else shape[:-1])


def ask(source: Any, count: int, spec: ContextSpec, generator: torch.Generator) -> TensorDictBase:
    """Calls a source's own `sample_context`, and checks what it gives."""
    batch = source.sample_context(count, spec, generator=generator)
    shape = (count, spec.window.length)
    if not isinstance(batch, TensorDictBase) or tuple(batch.batch_size) not in (shape, shape[:1]):
        found = tuple(batch.batch_size) if isinstance(batch, TensorDictBase) else type(batch).__name__
        cause = f"{type(source).__name__}.sample_context gave {found}."
        raise UsageError(cause, f"It must return a TensorDict of batch shape {shape}.")
    return batch
