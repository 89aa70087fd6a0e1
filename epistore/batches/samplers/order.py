"""What all orders have in common: epochs, sharing among ranks, and resuming."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from epistore.batches.samplers.ranks import Ranks
from epistore.batches.samplers.wrappers import Wrapper, calling_wrapper
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number

Entry = TypeVar("Entry")


class Order(ABC, Generic[Entry]):
    """Indices or batches, in an order that depends on the seed and the epoch alone.

    It gives this rank's share, or all ranks' entries to a wrapper that shares them out itself.
    """

    def __init__(self, seed: int, rank: int | None, world_size: int | None) -> None:
        self._seed = whole_number("seed", seed, 0)
        self._ranks = Ranks(rank, world_size)
        self._epoch = self._start = 0
        self._wrapper: Wrapper | None = None  # that of the latest pass, or of a loaded state
        self._pass: Pass[Entry] | None = None  # None until the epoch begins

    @abstractmethod
    def _length(self, wrapper: Wrapper | None) -> int:
        """The number of entries in an epoch."""

    @abstractmethod
    def _entries(self, epoch: int, start: int, wrapper: Wrapper | None) -> Iterator[Entry]:
        """An epoch's entries from `start` on."""

    @abstractmethod
    def _layout(self) -> dict[str, int]:
        """The settings that a saved position depends on."""

    def _stride(self, wrapper: Wrapper) -> int:
        """How many entries a wrapper uses up for each that one rank receives."""
        return wrapper.ranks

    def __len__(self) -> int:
        return self._length(self._calling_wrapper())

    def __iter__(self) -> Iterator[Entry]:
        return Pass(self)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass. A position that was loaded for this epoch still holds.

        Args:
            epoch: The epoch's number, from 0.
        """
        epoch = whole_number("epoch", epoch, 0)
        if epoch != self._epoch or self._pass is not None:
            self._epoch, self._start, self._pass = epoch, 0, None

    def state_dict(self, items: int | None = None) -> dict[str, int]:
        """The place from which to go on after a restart.

        Args:
            items: How many indices of the current pass this rank used, or batches for a batch sampler. Pass
                it for a loader that runs ahead, as with workers or Accelerate. The default is all that
                were handed out.

        Returns:
            Plain integers, for `load_state_dict`.
        """
        epoch, wrapper = self._epoch, self._wrapper
        position = self._start if self._pass is None else self._pass.position
        if items is not None:
            stride = self._stride(wrapper) if wrapper else 1
            position = self._start + whole_number("items", items, 0) * stride
        share = self._length(wrapper)
        if self._pass is not None and position >= share:
            epoch, position = epoch + 1, 0
        state = self._layout() | {"share": share, "seed": self._seed, "epoch": epoch, "position": position}
        if wrapper:
            state |= {"wrapper_ranks": wrapper.ranks, "splits_batches": int(wrapper.splits_batches)}
        return state

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next pass go on from a saved place.

        Args:
            state: The `state_dict()` of a sampler with the same length, settings and number of ranks.
        """
        if not state:
            raise UsageError("the checkpoint holds no state for this sampler.", "Start a new epoch.")
        wrapper = None
        if "wrapper_ranks" in state:
            wrapper = Wrapper(state["wrapper_ranks"], bool(state["splits_batches"]))
        for name, own in (self._layout() | {"share": self._length(wrapper)}).items():
            if state.get(name) != own:
                cause = f"this state has {name} {state.get(name)}, and the sampler {own}."
                raise UsageError(cause, "Start a new epoch.")
        self._seed, self._epoch, self._start = state["seed"], state["epoch"], state["position"]
        self._wrapper, self._pass = wrapper, None

    def _calling_wrapper(self) -> Wrapper | None:
        wrapper = calling_wrapper()
        if wrapper and self._ranks.given_size in (None, wrapper.ranks):
            return wrapper
        return None  # a world_size of the user's own is another division than the wrapper's

    def _upcoming(self) -> tuple[int, int]:
        """The epoch and the position at which a new pass begins."""
        return (self._epoch, self._start) if self._pass is None else (self._epoch + 1, 0)

    def _begin(self, new: "Pass[Entry]", epoch: int, start: int) -> Iterator[Entry]:
        wrapper = self._calling_wrapper()
        if start:
            _check_resumable(self._wrapper, wrapper)
        self._epoch, self._start, self._wrapper, self._pass = epoch, start, wrapper, new
        return self._entries(epoch, start, wrapper)


def _check_resumable(saved: Wrapper | None, wrapper: Wrapper | None) -> None:
    if wrapper and not wrapper.can_resume:
        raise UsageError(
            "Lightning arranges this sampler's order anew, so it cannot go on from the middle of an epoch.",
            "Start a new epoch, and pass use_distributed_sampler=False to Lightning from then on.",
        )
    if saved != wrapper:
        raise UsageError(
            "this state is from a loader that was shared among ranks in another way.",
            "Prepare the loader as in the run that saved it, or start a new epoch.",
        )


class Pass(Iterator[Entry]):
    """One epoch of an order. It begins at its first entry, as a DataLoader makes spare iterators.

    torchdata saves this state besides the order's. At an epoch's end the order's state names the next
    epoch, while this one stays in its own, so that a resumed loop ends that epoch before it begins another.
    """

    def __init__(self, order: Order[Entry]) -> None:
        self._order = order
        self._entries: Iterator[Entry] | None = None
        self._epoch = self.position = 0

    def __next__(self) -> Entry:
        if self._entries is None:
            self._entries = self._begin(*self._order._upcoming())
        entry = next(self._entries)
        self.position += 1
        return entry

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_entries": iter(())}  # a copy of the order needs the position alone

    def state_dict(self) -> dict[str, int]:
        epoch, position = self._order._upcoming() if self._entries is None else (self._epoch, self.position)
        return {"epoch": epoch, "position": position}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._entries = self._begin(state["epoch"], state["position"])

    def _begin(self, epoch: int, start: int) -> Iterator[Entry]:
        self._epoch, self.position = epoch, start
        return self._order._begin(self, epoch, start)
