"""What all kinds of batches share: turning indices into items and batches, and opening the store."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from epistore.batches.keys.options import StepOptions, Transform, check_options
from epistore.batches.keys.padding import Padding
from epistore.batches.keys.transform import checked_transform, transformed
from epistore.batches.samplers.runs import Video
from epistore.batches.sources import StoreArgument as StoreArgument
from epistore.batches.sources import as_store
from epistore.prep.observations import default_image_keys, find_fields, unnamed_observations
from epistore.prep.sampling.windows import WindowIndex
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Field, Ints, short_name
from epistore.schemas.wording import counted, listing

if TYPE_CHECKING:
    from epistore.batches.keys.language import Language

Item = dict[str, Any]
_INDEX_TYPES = (int, np.int64)


class Batches(ABC):
    """Numbered items that are gathered a whole batch at a time.

    A subclass gives `__len__` and `_gather`. It is deterministic and picklable, so it works in any worker.
    """

    _transform: Transform | None = None

    @abstractmethod
    def __len__(self) -> int:
        """The number of items."""

    @abstractmethod
    def _gather(self, indices: Ints) -> Item:
        """Fresh arrays or lists of texts, in dicts that may be nested, for indices that are in range."""

    def __getitem__(self, index: int) -> Item:
        """One item, as a dict. A negative `index` counts from the end."""
        item = self._alone(index)
        return item_of(self.batch([index]), 0) if item is None else self._converted_item(item)

    def _alone(self, index: int) -> Item | None:
        """The item as arrays and texts, where there is a quicker way to it than a batch of one."""
        return None

    def __repr__(self) -> str:
        """The same in every process, since Grain compares it with that of a checkpoint."""
        return f"{type(self).__name__}(items={len(self)})"

    def _getitems(self, indices: Sequence[int]) -> list[Item]:
        """Grain's name for reading many items at once."""
        batch = self.batch(indices)
        return [item_of(batch, place) for place in range(len(indices))]

    def batch(self, indices: Sequence[int] | Ints) -> Item:
        """Gathers many items in one piece, which is far faster than stacking them one by one.

        Args:
            indices: Item numbers, in any order. They may repeat, and negative ones count from the end.

        Returns:
            The keys of an item, each with a first axis of `len(indices)`. The values are yours to change.

        Raises:
            IndexError: An index is out of range.
        """
        batch = self._converted(self._arrays(indices))
        return batch if self._transform is None else transformed(self._transform, batch, len(indices))

    def _arrays(self, indices: Sequence[int] | Ints) -> Item:
        """The batch in NumPy, before any transform."""
        return self._gather(self._checked(indices))

    def _converted(self, batch: Item) -> Item:
        """Where a framework's dataset makes its own tensors."""
        return batch

    def _converted_item(self, item: Item) -> Item:
        """The same for what `_alone` gives. In NumPy, an array with no axis becomes a scalar."""
        return {key: value[()] if type(value) is np.ndarray else value for key, value in item.items()}

    def _videos(self) -> Sequence[Video]:
        """The cameras whose decoded frames a block shuffle keeps."""
        return ()

    def _checked(self, indices: Sequence[int] | Ints) -> Ints:
        wanted, size = np.asarray(indices), len(self)
        if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise TypeError(f"an index must be a whole number, but these are {indices!r}")
        wanted = wanted.astype(np.int64, copy=False)
        if wanted.size and wanted.view(np.uint64).max() >= size:  # negative ones too
            if outside := wanted[(wanted < -size) | (wanted >= size)].tolist():
                raise IndexError(f"index {outside[0]} is out of range: the dataset has {size} items")
            wanted = wanted % size
        return wanted


class StoreBatches(Batches):
    """One item for each window in `_index`, which a subclass makes from the episodes of a store's split.

    A subclass ends its constructor with `_take_options`, which gives it all of `StepOptions` but `discrete`.
    For that one it gathers its actions with `WholeNumbers`.
    """

    _index: WindowIndex
    _now = 0  # the slot of a window that is the item's own step
    _obs_vectors: tuple[str, ...] = ("obs", "next_obs", "goal_obs")  # the keys that pad_dims widens
    _action_vectors: tuple[str, ...] = ("action",)
    _language: "Language | None" = None
    _adds_ids = False
    _is_plain = False  # whether items have no cameras, and nothing that the options add
    _pad_dims: int | None = None
    _paddings: Sequence[Padding] = ()
    _cached: Sequence[Video] = ()

    def __init__(self, store: StoreArgument, split: str | None, verify: bool = False) -> None:
        self.store = as_store(store, verify)
        self.split = split

    def __len__(self) -> int:
        return self._index.size

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.store.path)!r}, split={self.split!r}, items={len(self)})"

    @property
    def tasks(self) -> list[str]:
        """With `task=True`, the texts that `task_index` numbers. All splits of a store have the same."""
        return [] if self._language is None else list(self._language.tasks)

    def _take_options(self, **options: Unpack[StepOptions]) -> None:
        check_options(options)
        self._transform = checked_transform(options.get("transform"))
        self._adds_ids = options.get("ids", False)
        if (pad_dims := options.get("pad_dims")) is not None:
            sides = ("obs", self._obs_vectors, self.obs_dim), ("action", self._action_vectors, self.act_dim)
            self._paddings = [Padding(side, keys, width, pad_dims) for side, keys, width in sides if keys]
            self._pad_dims = pad_dims
        tokenizer = options.get("tokenizer")
        if options.get("task") or tokenizer is not None:
            from epistore.batches.keys.language import Language

            self._language = Language(self.store, tokenizer, options.get("max_task_tokens", 48))
        is_extended = self._transform is not None or self._language or self._adds_ids or self._paddings
        self._is_plain = not is_extended and not self._cameras

    def _alone(self, index: int) -> Item | None:
        if not self._is_plain or type(self).batch is not Batches.batch:  # a subclass's batches hold its items
            return None
        if type(index) not in _INDEX_TYPES or not 0 <= index < len(self):
            return None
        self.store.files.check_lately()
        return self._item(int(index))

    def _item(self, index: int) -> Item | None:
        """What `_gather` gives for one index, found with integers and slices. None leaves it to `_gather`.

        NumPy takes as long over one index as over dozens, so this is several times as quick.
        """
        return None

    def _arrays(self, indices: Sequence[int] | Ints) -> Item:
        return self._assembled(self._checked(indices))

    def _assembled(self, wanted: Ints) -> Item:
        """What `_gather` gives and the options add, for indices that are in range."""
        self.store.files.check()
        for video in self._cached:
            self.store.column(video.name).cache = video.cache
        batch = self._gather(wanted)
        for padding in self._paddings:
            padding.apply(batch, len(wanted))
        if self._language or self._adds_ids:
            rows, first, episodes = self._own_steps(wanted)
            if self._language:
                batch |= self._language.take(rows, episodes)
            if self._adds_ids:
                batch |= {"episode": episodes, "step": rows - first}
        return batch

    def _videos(self) -> Sequence[Video]:
        if not self._cached:
            names = [field.name for field in self._cameras if self.store.column(field.name).decodes_runs]
            self._cached = [Video(self.store, name) for name in names]
        return self._cached

    def _own_steps(self, indices: Ints) -> tuple[Ints, Ints, Ints]:
        """For each item, the row of its own step, the first row of that episode, and the episode."""
        origin, first, last, place = self._index.locate(indices)
        rows = np.minimum(np.maximum(origin + self._now, first), last)
        return rows, first, self._index.episodes.take(place).astype(np.int64, copy=False)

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
        obs_keys = self._default_obs_keys() if obs_keys is None else obs_keys
        image_keys = default_image_keys(fields) if image_keys is None else image_keys
        self._observed = find_fields(fields, obs_keys, "array", "obs_keys")
        self._cameras = find_fields(fields, image_keys, "image", "image_keys")
        self.obs_keys = [short_name(field.name) for field in self._observed]
        self.image_keys = [short_name(field.name) for field in self._cameras]
        self.obs_dim = sum(field.width for field in self._observed)
        self.act_dim = self._action().width

    def _default_obs_keys(self) -> Sequence[str]:
        """A store may name no observation although it has numbers that could be one."""
        fields = self.store.fields
        if self.store.obs_keys or default_image_keys(fields) or "action" not in fields:
            return self.store.obs_keys
        keys = unnamed_observations(fields)
        outcome = f"obs is made of {listing(list(keys))}" if keys else "obs has width 0"
        message = f"The store names no observation and has no camera, so {outcome}. Choose with obs_keys."
        warnings.warn(message, EpistoreWarning, stacklevel=4)
        return keys

    def _action(self) -> Field:
        if "action" not in self.store.fields:
            remedy = "Convert with --action-keys, or without dropping the action."
            if is_chat(self.store.fields):
                remedy = "Use ChatDataset for conversations."
            raise UsageError("the store has no actions.", remedy, file=self.store.path)
        return self.store.fields["action"]


def item_of(batch: Item, index: int) -> Item:
    return {
        key: item_of(value, index) if type(value) is dict else value[index] for key, value in batch.items()
    }
