"""What all kinds of batches share: turning indices into items and batches, and opening the store."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from epistore.prep.observations import default_image_keys, find_fields
from epistore.prep.windows import WindowIndex
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Field, Ints, short_name
from epistore.schemas.wording import counted, listing
from epistore.store import reader
from epistore.store.reader import Store

Item = dict[str, Any]
StoreArgument = Store | str | PathLike[str]


class Batches(ABC):
    """Numbered items that are gathered a whole batch at a time. A single item is a batch of one.

    A subclass gives `__len__` and `_gather`. It is deterministic and picklable, so it works in any worker.
    """

    @abstractmethod
    def __len__(self) -> int:
        """The number of items."""

    @abstractmethod
    def _gather(self, indices: Ints) -> Item:
        """Fresh arrays or lists of texts, in dicts that may be nested, for indices that are in range."""

    def __getitem__(self, index: int) -> Item:
        """One item, as a dict. A negative `index` counts from the end."""
        return item_of(self.batch([index]), 0)

    def batch(self, indices: Sequence[int] | Ints) -> Item:
        """Gathers many items in one piece, which is far faster than stacking them one by one.

        Args:
            indices: Item numbers, in any order. They may repeat, and negative ones count from the end.

        Returns:
            The keys of an item, each with a first axis of `len(indices)`. The values are yours to change.

        Raises:
            IndexError: An index is out of range.
        """
        wanted, size = np.asarray(indices), len(self)
        if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise TypeError(f"an index must be a whole number, but these are {indices!r}")
        wanted = wanted.astype(np.int64, copy=False)
        if wanted.size and wanted.view(np.uint64).max() >= size:  # negative ones too
            if outside := wanted[(wanted < -size) | (wanted >= size)].tolist():
                raise IndexError(f"index {outside[0]} is out of range: the dataset has {size} items")
            wanted = wanted % size
        return self._gather(wanted)


class StoreBatches(Batches):
    """One item for each window in `_index`, which a subclass makes from the episodes of a store's split."""

    _index: WindowIndex

    def __init__(self, store: StoreArgument, split: str | None, verify: bool = False) -> None:
        self.store = as_store(store, verify)
        self.split = split

    def __len__(self) -> int:
        return len(self._index)

    def batch(self, indices: Sequence[int] | Ints) -> Item:
        self.store.files.check()
        return super().batch(indices)

    def _report_short_episodes(self) -> None:
        if len(short := self._index.too_short):
            shown = listing(short[:5].tolist()) + (", ..." if len(short) > 5 else "")
            needed = counted(self._index.spec.min_steps, "step")
            message = (
                f"No window from {counted(len(short), 'episode')} ({shown}): "
                f"these horizons need {needed}. See the dataset's too_short."
            )
            warnings.warn(message, EpistoreWarning, stacklevel=3)

    def _choose_fields(self, obs_keys: Sequence[str] | None, image_keys: Sequence[str] | None) -> None:
        """Finds the observations and cameras of an item, which by default are the store's."""
        fields = self.store.fields
        obs_keys = self.store.obs_keys if obs_keys is None else obs_keys
        image_keys = default_image_keys(fields) if image_keys is None else image_keys
        self._observed = find_fields(fields, obs_keys, "array", "obs_keys")
        self._cameras = find_fields(fields, image_keys, "image", "image_keys")
        self.obs_keys = [short_name(field.name) for field in self._observed]
        self.image_keys = [short_name(field.name) for field in self._cameras]
        self.obs_dim = sum(field.width for field in self._observed)
        self.act_dim = self._action().width

    def _action(self) -> Field:
        if "action" not in self.store.fields:
            remedy = "Convert with --action-keys, or without dropping the action."
            if is_chat(self.store.fields):
                remedy = "Use ChatDataset for conversations."
            raise UsageError("the store has no actions.", remedy, file=self.store.path)
        return self.store.fields["action"]


def as_store(store: StoreArgument, verify: bool = False) -> Store:
    """An open store that does not verify is left as it is, and a second reader of it is made."""
    if not isinstance(store, Store):
        return reader.open(store, verify=verify)
    if verify and not store.files.verifies:
        return Store(store.path, store.manifest, verify=True)
    return store


def item_of(batch: Item, index: int) -> Item:
    return {
        key: item_of(value, index) if type(value) is dict else value[index] for key, value in batch.items()
    }
