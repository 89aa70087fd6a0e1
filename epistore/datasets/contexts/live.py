"""The live source, with `sample_context`."""

from epistore.batches.contexts import live
from epistore.datasets.contexts.sources import ContextSource


class LiveSource(live.LiveSource, ContextSource):
    __doc__ = live.LiveSource.__doc__
