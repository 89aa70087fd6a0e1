"""The orders of `epistore.batches` as torch samplers."""

from torch.utils.data import Sampler

from epistore.batches.samplers.lengths import LengthGroupedOrder
from epistore.batches.samplers.shuffle import ShuffleOrder


class ShuffleSampler(ShuffleOrder, Sampler[int]):
    """Shuffles any number of items in constant memory, shares them among ranks, and can be resumed.

    The order depends on the seed and the epoch alone. Where Accelerate or Lightning shares the loader among
    ranks, the sampler leaves the sharing to it.

    Example:
        >>> data = WindowDataset("reach.zarr")
        >>> loader = DataLoader(data, batch_size=64, sampler=ShuffleSampler(data, seed=0))
    """


class LengthGroupedBatchSampler(LengthGroupedOrder, Sampler[list[int]]):
    """Shuffled batches whose items have about the same length, so that they need little padding.

    Example:
        >>> chats = ChatDataset("chats.zarr")
        >>> sampler = LengthGroupedBatchSampler(chats, batch_size=8)
        >>> loader = DataLoader(chats, batch_sampler=sampler, collate_fn=chats.collate_fn)
    """
