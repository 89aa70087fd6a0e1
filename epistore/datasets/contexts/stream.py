"""The randomness of an endless dataset: reproducible, resumable, and never the same in two places.

Batch n is drawn from (seed, rank, lap, n), and workers take turns over n. Workers get a copy of the
dataset for each pass, so they count their passes, the laps, in memory that they share with it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from epistore.batches.samplers.ranks import Ranks
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number

_MOST_WORKERS = 512
_AHEAD = 16  # generators that are made in one go


class Stream:
    def __init__(self, generator: torch.Generator | None, seed: int | None, rank: int | None) -> None:
        if generator is not None and (seed is not None or not isinstance(generator, torch.Generator)):
            raise UsageError("generator must be a torch.Generator, and cannot go with a seed.", "Pass one.")
        self.generator, self._ranks, self._position = generator, Ranks(rank), 0
        if seed is None:
            seed = draw_seed(None) if generator is None else 0
        self._seed = whole_number("seed", seed, 0)
        self._laps = torch.zeros(_MOST_WORKERS, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        self._lap: int | None = None  # in a worker, the one that it is in
        self._ahead: dict[tuple[int, ...], np.random.Generator] = {}  # unused, by their seeds

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._laps.share_memory_()

    def start(self, rank: int | None = None) -> None:
        """An iterator begins. `rank` is that of a wrapper which shares the dataset among ranks."""
        self._rank = self._ranks.rank if rank is None else rank
        worker = get_worker_info()
        self._own, self._stride = (worker.id, worker.num_workers) if worker else (0, 1)
        if worker is not None:
            if self._lap is None:
                self._first = self._position
            self._lap, self._position = int(self._laps[self._own]), self._first
            self._laps[self._own :: self._stride] = self._lap + 1

    def rng(self) -> np.random.Generator:
        """For the next batch, however often it is asked for until `advance`."""
        if self.generator is not None:
            return np.random.default_rng([self._rank, draw_seed(self.generator)])
        number, lap = self._position + self._own, self._current_lap()
        wanted = (self._rank, lap, number, self._seed)
        if wanted not in self._ahead:
            # Made between two gathers, which flush the CPU's caches, each would take several times as long.
            numbers = range(number, number + _AHEAD * self._stride, self._stride)
            seeds = [(self._rank, lap, later, self._seed) for later in numbers]
            self._ahead = {seed: np.random.default_rng(seed) for seed in seeds}
        return self._ahead.pop(wanted)

    def torch_generator(self) -> torch.Generator:
        """For the next batch of a source that draws with torch. Rank 0 passes the user's own on."""
        if self.generator is not None and self._rank == 0:
            return self.generator
        device = "cpu" if self.generator is None else self.generator.device
        return torch.Generator(device).manual_seed(int(self.rng().integers(1 << 62)))

    def _current_lap(self) -> int:
        return int(self._laps.numpy()[0]) if self._lap is None else self._lap

    def advance(self) -> None:
        self._position += self._stride

    def state_dict(self, batches: int | None) -> dict[str, Any]:
        lap, position = self._current_lap(), self._position
        if batches is not None:
            if not lap:
                cause = "batches is for a DataLoader with workers, and none has run."
                raise UsageError(cause, "Leave it out.")
            lap, position = lap - 1, position + whole_number("batches", batches, 0)
        state = {"seed": self._seed, "lap": lap, "position": position}
        if self.generator is None:
            return state
        return state | {"generator": self.generator.get_state().tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        has_generator = self.generator is not None
        if not {"seed", "lap", "position"} <= state.keys() or ("generator" in state) != has_generator:
            remedy = "Pass the state_dict() of a dataset that also has a generator, or also has none."
            raise UsageError("this state does not fit the dataset.", remedy)
        self._seed, self._position = state["seed"], state["position"]
        worker = get_worker_info()
        self._laps[slice(worker.id, None, worker.num_workers) if worker else slice(None)] = state["lap"]
        if self.generator is not None:
            self.generator.set_state(torch.tensor(state["generator"], dtype=torch.uint8))


def draw_seed(generator: torch.Generator | None) -> int:
    return int(torch.randint(1 << 62, (), generator=generator, device=getattr(generator, "device", "cpu")))
