"""Fitted statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from epistore.schemas.chunking import ActionChunks
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Ints

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
MEASURES = ("min", "max", "mean", "std", *QUANTILES)
_IDENTITY = dict(zip(MEASURES, (-1, 1, 0, 1, -1, -1, 0, 1, 1), strict=True))


@dataclass(frozen=True, eq=False)
class FieldStats:
    """Float64 measures per dimension over `count` steps, of which `finite` went in.

    `std` is the population's. A dimension with no finite value has NaN throughout.
    """

    count: int
    finite: Array
    min: Array
    max: Array
    mean: Array
    std: Array
    q01: Array
    q10: Array
    q50: Array
    q90: Array
    q99: Array

    def with_identity(self, dimensions: tuple[int, ...]) -> "FieldStats":
        """With measures on some dimensions that make every normalization leave them as they are."""
        chosen = np.isin(np.arange(len(self.mean)), dimensions)
        measures: dict[str, Any] = {m: np.where(chosen, v, getattr(self, m)) for m, v in _IDENTITY.items()}
        return replace(self, **measures)

    @classmethod
    def from_json(cls, own: Mapping[str, Any]) -> "FieldStats":
        measures = [np.array(own[name], float) for name in MEASURES]
        return cls(own["count"], np.where(np.isfinite(measures[0]), own["count"], 0), *measures)

    def to_json(self) -> dict[str, Any]:
        return {"count": self.count} | {name: json_numbers(getattr(self, name)) for name in MEASURES}


@dataclass(frozen=True, eq=False)
class Stats:
    """Statistics by field, with the episodes they were fitted on. `split` is None for all episodes.

    With `chunking`, the action's are those of its chunks. `left_alone` are its dimensions not to normalize.
    """

    split: str | None
    episodes: Ints
    fields: Mapping[str, FieldStats]
    chunking: ActionChunks | None = None
    left_alone: tuple[int, ...] = ()

    def __getitem__(self, name: str) -> FieldStats:
        return self.fields[name]


def episodes_digest(episodes: Episodes, chosen: Ints) -> str:
    """Of their names and lengths, so that it is the same in a source and in its store."""
    entries = [(episodes.names[n], int(episodes.lengths[n])) for n in chosen.tolist()]
    return xxhash.xxh3_64_hexdigest(ascii(entries).encode())


def json_numbers(values: Array) -> list[float | None]:
    """JSON has no NaN, so an unknown value is null."""
    return [float(value) if np.isfinite(value) else None for value in values]
