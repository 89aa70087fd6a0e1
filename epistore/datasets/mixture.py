"""The mixture of `epistore.batches` as a torch dataset."""

from torch.utils.data import Sampler

from epistore import batches
from epistore.batches.samplers.weighted import WeightedOrder
from epistore.datasets.steps import TorchDataset


class WeightedSampler(WeightedOrder, Sampler[int]):
    """What `Mixture.sampler` gives. Accelerate and Lightning may share it among ranks themselves."""


class Mixture(TorchDataset, batches.Mixture):
    """Datasets of steps end to end, for training one model on several robots, as tensors.

    The arguments, attributes and keys are those of `epistore.batches.Mixture`.

    Example:
        >>> parts = {"arm": WindowDataset("reach.zarr"), "walker": WindowDataset("steps.zarr")}
        >>> data = Mixture(parts, weights={"arm": 3, "walker": 1})
        >>> batch = next(iter(DataLoader(data, batch_size=64, sampler=data.sampler(seed=0))))
    """

    _sampler_class = WeightedSampler
