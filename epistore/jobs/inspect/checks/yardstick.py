"""What is usual in a field, measured so that a few bad episodes do not change it."""

import warnings
from dataclasses import dataclass

import numpy as np

from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source
from epistore.schemas.stats import FieldStats

TINY = 1e-4  # a range that Diffusion Policy and robomimic take for none
FEW_STEPS = 300  # up to here, a single outlier moves q99
FAR = 4  # usual widths
_PIECE_STEPS = 1000
_MOST_PIECES = 400
_SAMPLE_VALUES = 4 << 20
_LEVELS = 40


@dataclass(frozen=True)
class Yardstick:
    """The usual values of one field, by dimension.

    Attributes:
        field: The field.
        middle: The median.
        bulk: The width of the values without their tails.
        magnitude: How far from zero most episodes get.
        usual_change: The mean change in a step.
        is_constant: Whether the dimension stays the same in the whole dataset.
        is_moving: Whether it changes within most episodes.
        is_switch: Whether it rests at two levels, as a gripper does.
        is_signed: Whether it has values on both sides of zero.
    """

    field: Field
    middle: Array
    bulk: Array
    magnitude: Array
    usual_change: Array
    is_constant: Array
    is_moving: Array
    is_switch: Array
    is_signed: Array


def measure(source: Source, field: Field, stats: FieldStats) -> Yardstick:
    """Measures a sample of the episodes, less those that stray far from the rest."""
    pieces = [_finite(source, field, start, stop) for start, stop in _sample(source.episodes, field.width)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of dimensions that are all NaN
        lows = np.stack([np.nanmin(piece, 0) for piece in pieces])
        highs = np.stack([np.nanmax(piece, 0) for piece in pieces])
        usual = [piece for piece, strays in zip(pieces, _strays(lows, highs), strict=True) if not strays]
        rows = np.concatenate(usual)
        tail = 0.01 if len(rows) > FEW_STEPS else 0.1
        low, middle, high = np.nan_to_num(np.nanquantile(rows, [tail, 0.5, 1 - tail], 0))
        bulk = high - low
        changes = np.concatenate([np.abs(np.diff(piece, axis=0)) for piece in usual])
        return Yardstick(
            field=field,
            middle=middle,
            bulk=bulk,
            magnitude=np.nan_to_num(np.nanquantile(np.maximum(-lows, highs), 0.25, 0)),
            usual_change=np.nansum(np.minimum(changes, FAR * bulk), 0) / len(rows),
            is_constant=np.nan_to_num(stats.max - stats.min) < TINY,
            is_moving=(highs - lows > TINY).mean(0) > 0.7,
            is_switch=_rests_at_few_levels(np.clip(rows, low - bulk, high + bulk)),
            is_signed=(stats.min < 0) & (stats.max > 0),
        )


def _sample(episodes: Episodes, width: int) -> list[tuple[int, int]]:
    """The first and last rows of evenly spaced episodes, or of pieces of long ones."""
    cuts = np.union1d(episodes.starts, [episodes.steps])
    long = np.flatnonzero(np.diff(cuts) > _PIECE_STEPS).tolist()
    inner = [np.arange(cuts[episode], cuts[episode + 1], _PIECE_STEPS) for episode in long]
    cuts = np.unique(np.concatenate([cuts, *inner]))
    count = len(cuts) - 1
    affordable = max(8, _SAMPLE_VALUES * count // (episodes.steps * width))
    chosen = np.linspace(0, count - 1, min(count, affordable, _MOST_PIECES)).round().astype(int)
    return list(zip(cuts[chosen].tolist(), cuts[chosen + 1].tolist(), strict=True))


def _finite(source: Source, field: Field, start: int, stop: int) -> Array:
    """Rows [N, D] in float64, with NaN for each value that is not finite."""
    rows = source.read([field.name], start, stop)[field.name].reshape(stop - start, -1).astype(float)
    return np.where(np.isfinite(rows), rows, np.nan)


def _strays(lows: Array, highs: Array) -> Array:
    """Which pieces reach far past what three quarters of them cover. If half do, that is usual."""
    low = np.nanquantile(lows, 0.25, 0, method="higher")
    high = np.nanquantile(highs, 0.75, 0, method="lower")
    margin = np.where(high - low > TINY, FAR * (high - low), np.inf)
    strays: Array = ((lows < low - margin) | (highs > high + margin)).any(1)
    return strays if strays.mean() < 0.5 else np.zeros_like(strays)


def _rests_at_few_levels(rows: Array) -> Array:
    result = []
    for column in rows.T:
        values = column[np.isfinite(column)]
        shares = (values - values.min()) / (np.ptp(values) or 1) if len(values) else values
        counts = np.histogram(shares, _LEVELS, (0, 1))[0]
        result.append(np.sort(counts)[-4:].sum() >= 0.85 * len(values))
    return np.array(result)
