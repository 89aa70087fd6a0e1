"""The sources of `epistore.batches.contexts`, with a method that draws TensorDicts from them."""

import contextlib
import weakref
from typing import TYPE_CHECKING

import numpy as np
import torch

from epistore.batches.contexts import source, stored, tensors
from epistore.batches.contexts.layout import Choice, Layout
from epistore.batches.contexts.sampling import Sampler
from epistore.batches.samplers.ranks import Ranks
from epistore.datasets.contexts.stream import draw_seed
from epistore.schemas.contexts import ContextSpec
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number

if TYPE_CHECKING:
    from tensordict import TensorDictBase

# By a source's id. They are kept outside it, so that they are not pickled with it and do not keep it alive.
_samplers: dict[int, dict[ContextSpec, Sampler]] = {}


class ContextSource(source.ContextSource):
    """Episodes as rows of numeric fields, from which a `ContextDataset` draws.

    Your own source subclasses this, with `fields`, `hold` and `column`. A `with` block closes a source.
    """

    def sample_context(
        self, batch_size: int, spec: ContextSpec, generator: torch.Generator | None = None
    ) -> "TensorDictBase":
        """Draws one batch of contexts with all fields, and charges the budgets for it.

        Args:
            batch_size: How many contexts to draw.
            spec: The lengths of a context and how it is drawn.
            generator: Where randomness comes from. The default is torch's own.

        Returns:
            A TensorDict of batch shape [batch_size, slots], with the keys that `ContextDataset` gives.
        """
        from epistore.datasets.contexts.drawing import as_tensordict, draw

        count = whole_number("batch_size", batch_size)
        if not isinstance(spec, ContextSpec):
            raise UsageError(f"spec is {spec!r}.", "Pass a ContextSpec(history_length, prediction_horizon).")
        if not isinstance(generator, torch.Generator | None):
            raise UsageError(f"generator is {generator!r}.", "Pass a torch.Generator, or None.")

        def rng() -> np.random.Generator:
            return np.random.default_rng([Ranks().rank, draw_seed(generator)])

        with self.ledger.lock if self.ledger else contextlib.nullcontext():
            drawn = draw(self, _sampler_for(self, spec), count, rng)
            if self.ledger:
                self.ledger.charge(drawn.episodes)
        return as_tensordict(drawn.arrays)


class StoreSource(stored.StoreSource, ContextSource):
    """Contexts from a store, or from any dataset that `epistore.convert` reads.

    Example:
        >>> with StoreSource("reach.zarr", split="train", budget=100) as source:
        ...     batch = source.sample_context(32, ContextSpec(2, 8))
    """


class TensorSource(tensors.TensorSource, ContextSource):
    """Contexts from episodes in memory.

    Example:
        >>> source = TensorSource([{"obs": np.zeros((50, 3)), "action": np.zeros((50, 2))}])
    """


def _sampler_for(owner: ContextSource, spec: ContextSpec) -> Sampler:
    """A sampler indexes every step, so the one for the latest spec is used again."""
    if id(owner) not in _samplers:
        weakref.finalize(owner, _samplers.pop, id(owner), None)
    sampler = _samplers.setdefault(id(owner), {}).get(spec)
    if sampler is None:
        layout = Layout(owner.fields, spec, Choice(None, None, None, {}))
        sampler = Sampler(weakref.proxy(owner), spec, layout, False)
        _samplers[id(owner)] = {spec: sampler}
    return sampler
