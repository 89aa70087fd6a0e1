"""What the map-style datasets share: opening the store, and turning indices into items and batches."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from epistore.datasets.batch import Batch, Item, item_of
from epistore.prep.windows import WindowIndex
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Field, Ints
from epistore.schemas.wording import counted, listing
from epistore.store import reader
from epistore.store.reader import Store

StoreArgument = Store | str | PathLike[str]


class StoreDataset(Dataset[Item], ABC):
    """A subclass gathers whole batches as NumPy arrays; a single item is a batch of one.

    Datasets are deterministic and picklable, and work in workers under any start method.
    """

    def __init__(self, store: StoreArgument, split: str | None) -> None:
        self.store = store if isinstance(store, Store) else reader.open(store)
        self.split = split

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _gather(self, indices: Ints) -> dict[str, Any]:
        """Fresh arrays, in dicts that may be nested, for indices that are in range."""

    def __getitem__(self, index: int) -> Item:
        return item_of(self.batch([index]), 0)

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Item]:
        if type(self).__getitem__ is not _GETITEM:  # a subclass's own items take precedence over speed
            return [self[index] for index in indices]
        return Batch(partial(self.batch, indices), len(indices))

    def batch(self, indices: Sequence[int] | Ints) -> Item:
        """The items at `indices`, already stacked."""
        wanted, size = np.asarray(indices), len(self)
        if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise TypeError(f"an index must be a whole number, but these are {indices!r}")
        wanted = wanted.astype(np.int64, copy=False)
        if wanted.size and wanted.view(np.uint64).max() >= size:  # negative ones too
            if outside := wanted[(wanted < -size) | (wanted >= size)].tolist():
                raise IndexError(f"index {outside[0]} is out of range: the dataset has {size} items")
            wanted = wanted % size
        self.store.files.check()
        return _tensors(self._gather(wanted))

    @staticmethod
    def _report_short_episodes(index: WindowIndex) -> None:
        if len(short := index.too_short):
            shown = listing(short[:5].tolist()) + (", ..." if len(short) > 5 else "")
            message = (
                f"No window from {counted(len(short), 'episode')} ({shown}): "
                f"these horizons need {counted(index.spec.min_steps, 'step')}. See the dataset's too_short."
            )
            warnings.warn(message, EpistoreWarning, stacklevel=3)

    def _action(self) -> Field:
        if "action" not in self.store.fields:
            remedy = "Convert with --action-keys, or without dropping the action."
            remedy = "Use ChatDataset for conversations." if is_chat(self.store.fields) else remedy
            raise UsageError("the store has no actions.", remedy, file=self.store.path)
        return self.store.fields["action"]


_GETITEM = StoreDataset.__getitem__


def _tensors(arrays: dict[str, Any]) -> Item:
    """A list, which holds texts, stays one."""
    return {
        key: _tensors(value)
        if type(value) is dict
        else value
        if type(value) is list
        else torch.from_numpy(value)
        for key, value in arrays.items()
    }
