"""Statistics as LeRobot keeps them, of a table's column and of a camera."""

from typing import Any

import numpy as np

from epistore.schemas.fields import Array
from epistore.schemas.stats import MEASURES, QUANTILES


def column_stats(values: Array) -> dict[str, list[Any]]:
    rows = values.reshape(len(values), -1).astype(float)
    with np.errstate(invalid="ignore"):
        found = [
            rows.min(0),
            rows.max(0),
            rows.mean(0),
            rows.std(0),
            *np.quantile(rows, [*QUANTILES.values()], axis=0),
        ]
    return {measure: v.tolist() for measure, v in zip(MEASURES, found, strict=True)} | {"count": [len(rows)]}


def pixel_stats(counts: Array, frames: int) -> dict[str, list[Any]]:
    """Per channel, on a scale of 0 to 1."""
    levels, pixels, ends = np.arange(256) / 255, counts[0].sum(), counts.cumsum(1)

    def ranked(rank: float) -> Array:
        low, high = (levels[(ends > whole).argmax(1)] for whole in (np.floor(rank), np.ceil(rank)))
        return np.asarray(low + (high - low) * (rank % 1))

    mean = counts @ levels / pixels
    std = np.sqrt((counts * (levels - mean[:, None]) ** 2).sum(1) / pixels)
    found = [
        ranked(0),
        ranked(pixels - 1),
        mean,
        std,
        *(ranked(share * (pixels - 1)) for share in QUANTILES.values()),
    ]
    return {m: v.reshape(3, 1, 1).tolist() for m, v in zip(MEASURES, found, strict=True)} | {
        "count": [frames]
    }
