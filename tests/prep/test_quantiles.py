"""Quantiles of sorted runs, against NumPy's of all the values."""

import numpy as np
import pytest

from epistore.prep.statistics.accumulator import StatsAccumulator, summarize
from epistore.schemas.stats import QUANTILES


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("block_rows", [1, 700, 20_000])
def test_quantiles_are_exact_however_the_values_lie_in_the_blocks(dtype, block_rows):
    rng, rows = np.random.default_rng(0), min(60_000, 300 * block_rows)
    noise, trend = rng.normal(size=rows), np.linspace(-1, 1, rows)
    mostly_zero, half_coarse = noise * (rng.random(rows) < 0.4), np.where(trend < 0, noise.round(1), noise)
    columns = [noise, trend, -trend, noise.round(), mostly_zero, half_coarse, np.ones(rows), noise * 1e37]
    values = np.column_stack([*columns, np.where(noise > 1, np.nan, noise)]).astype(dtype)
    total = StatsAccumulator(values.shape[1], lambda kept: lambda start, stop: kept[start:stop])
    for start in range(0, rows, block_rows):
        total.add(summarize(values[start : start + block_rows]))
    stats = total.result(rows)
    for name, share in QUANTILES.items():
        np.testing.assert_array_equal(
            getattr(stats, name), np.nanquantile(values.astype(float), share, axis=0)
        )
