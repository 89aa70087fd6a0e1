"""The datasets of a mixture, and what they must have in common."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from epistore.batches.base import Batches, Item, StoreBatches
from epistore.batches.gamepad import GamepadChunks
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.robot import stated_rate

_RATE_TOLERANCE = 0.01  # 29.97 and 30 are one rate


class Part:
    """A dataset under its name. `sample` is a batch of its first item, which shows its keys and shapes."""

    def __init__(self, name: str, data: StoreBatches) -> None:
        self.name, self.data = name, data
        self._is_plain = data._transform is None and type(data).batch is Batches.batch
        self.sample = self.gather(np.zeros(1, np.int64))

    def gather(self, indices: Ints) -> Item:
        if self._is_plain:
            return self.data._assembled(indices)
        batch: Item = _as_arrays(self.data.batch(indices))  # a transform gets its own framework's tensors
        return batch


def checked_parts(datasets: Any) -> list[Part]:
    if not isinstance(datasets, Mapping) or not datasets:
        cause = f"a mixture needs datasets by name, but got {datasets!r:.80}."
        raise UsageError(cause, 'Pass a dict such as {"arm": WindowDataset("arm.zarr")}.')
    for name, data in datasets.items():
        _check_dataset(name, data)
    parts = [Part(name, data) for name, data in datasets.items()]
    _check_games(parts)
    _report_rates(parts)
    return parts


def _check_dataset(name: Any, data: Any) -> None:
    if not isinstance(name, str):
        raise UsageError(f"a part's name must be text, but is {name!r}.")
    if not isinstance(data, StoreBatches):
        cause = f"the part '{name}' is of type {type(data).__name__}, which is no dataset of steps."
        raise UsageError(cause, "Pass one such as WindowDataset(store). Choose episodes with its split.")
    if type(data).__getitem__ is not Batches.__getitem__:
        cause = f"the part '{name}' has its own __getitem__, which whole batches would skip."
        raise UsageError(cause, "Pass that code as transform= instead.")
    if not len(data):
        raise UsageError(f"the part '{name}' has no items.", "Leave it out, or shorten its windows.")


def _check_games(parts: Sequence[Part]) -> None:
    """Each store numbers its own games, and orders its own buttons."""
    pads = {part.name: part.data for part in parts if isinstance(part.data, GamepadChunks)}
    settings = {name: (pad.tokenizer.layout, pad.tokenizer.game_mapping) for name, pad in pads.items()}
    values = list(settings.values())
    if any(own != values[0] for own in values):
        raise UsageError(
            "the parts number their games, or lay out their actions, in different ways.",
            "Give all parts the same layout= and game_mapping=, which lists the games of all.",
            details=[f"{name}: {layout}, {games}" for name, (layout, games) in settings.items()],
        )


def _report_rates(parts: Sequence[Part]) -> None:
    stores = {part.name: part.data.store for part in parts}
    rates = {
        name: stated_rate(own.metadata) or stated_rate(own.attributes(0)) for name, own in stores.items()
    }
    known = {name: rate for name, rate in rates.items() if rate}
    if known and not math.isclose(min(known.values()), max(known.values()), rel_tol=_RATE_TOLERANCE):
        named = ", ".join(f"{name} at {rate:g} Hz" for name, rate in known.items())
        message = f"The parts have different rates ({named}), so as many steps span different times."
        warnings.warn(message, EpistoreWarning, stacklevel=4)


def _as_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_arrays(own) for key, own in value.items()}
    return list(value) if isinstance(value, list | tuple) else np.asarray(value)
