"""The normalizer: the same mapping in a dataset and, alone, at deployment."""

from epistore.prep.normalizer.fitting import Normalize
from epistore.prep.normalizer.normalizer import Normalizer
from epistore.prep.scaling import Scaling  # older pickles look for Scaling in this module

__all__ = ["Normalize", "Normalizer", "Scaling"]
