"""Fitted statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from epistore.schemas.fields import Array, Ints

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
MEASURES = ("min", "max", "mean", "std", *QUANTILES)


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

    def to_json(self) -> dict[str, Any]:
        return {"count": self.count} | {name: json_numbers(getattr(self, name)) for name in MEASURES}


@dataclass(frozen=True, eq=False)
class Stats:
    """Statistics by field, with the episodes they were fitted on. `split` is None for all episodes."""

    split: str | None
    episodes: Ints
    fields: Mapping[str, FieldStats]

    def __getitem__(self, name: str) -> FieldStats:
        return self.fields[name]


def json_numbers(values: Array) -> list[float | None]:
    """JSON has no NaN, so an unknown value is null."""
    return [float(value) if np.isfinite(value) else None for value in values]
