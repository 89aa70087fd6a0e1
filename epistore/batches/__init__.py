"""Training items and whole batches as NumPy arrays, for any framework. Nothing here imports torch.

The classes of `epistore.datasets` are these, with tensors in place of arrays.
"""

from epistore.batches.iteration import iterate
from epistore.batches.keys.options import StepOptions
from epistore.batches.mixture.mixture import Mixture
from epistore.batches.returns import Returns
from epistore.batches.transitions import Transitions
from epistore.batches.windows import Windows

__all__ = ["Mixture", "Returns", "StepOptions", "Transitions", "Windows", "iterate"]
