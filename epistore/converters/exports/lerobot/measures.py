"""Statistics as LeRobot keeps them, of a table's column and of a camera."""

from typing import Any

import numpy as np

from epistore.schemas.fields import Array, Field
from epistore.schemas.stats import MEASURES, QUANTILES, FieldStats


def column_stats(values: Array) -> dict[str, list[Any]]:
    rows = values.reshape(len(values), -1).astype(float)
    with np.errstate(invalid="ignore"):
        quantiles = np.quantile(rows, list(QUANTILES.values()), axis=0)
        return _named([rows.min(0), rows.max(0), rows.mean(0), rows.std(0), *quantiles], len(rows))


def fitted_stats(fitted: FieldStats, field: Field) -> dict[str, list[Any]]:
    """In the shape of one step, or [channels, 1, 1] for an image."""
    shape = (-1, 1, 1) if field.kind == "image" else field.shape or (1,)
    return _named([np.nan_to_num(getattr(fitted, name)).reshape(shape) for name in MEASURES], fitted.count)


def pixel_stats(counts: Array, frames: int) -> dict[str, list[Any]]:
    """Per channel, on a scale of 0 to 1."""
    levels = np.arange(256) / 255
    pixels = counts[0].sum()
    ends = counts.cumsum(1)

    def ranked(rank: float) -> Array:
        low, high = (levels[(ends > whole).argmax(1)] for whole in (np.floor(rank), np.ceil(rank)))
        return np.asarray(low + (high - low) * (rank % 1))

    mean = counts @ levels / pixels
    std = np.sqrt((counts * (levels - mean[:, None]) ** 2).sum(1) / pixels)
    quantiles = [ranked(share * (pixels - 1)) for share in QUANTILES.values()]
    measures = [ranked(0), ranked(pixels - 1), mean, std, *quantiles]
    return _named([values.reshape(3, 1, 1) for values in measures], frames)


def _named(measures: list[Array], count: int) -> dict[str, list[Any]]:
    named = {name: values.tolist() for name, values in zip(MEASURES, measures, strict=True)}
    return named | {"count": [count]}
