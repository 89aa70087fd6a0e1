"""Where a trainer's formula would blow up. Each gives the value that it maps x to, or NaN if x is lost."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from epistore.schemas.fields import Array, Field
from epistore.schemas.stats import FieldStats

Formula = Callable[[FieldStats, Array], Array]
_TOO_LARGE = 100


def bounded(stats: FieldStats, values: Array) -> Array:
    """For a formula that has a floor under its divisor, or maps onto a range."""
    return np.zeros(len(values))


def zscore(eps: float) -> Formula:
    return lambda stats, values: (values - stats.mean) / (stats.std + eps)


def quantile(eps: float, clipped: bool = False) -> Formula:
    def formula(stats: FieldStats, values: Array) -> Array:
        mapped = 2 * (values - stats.q01) / (stats.q99 - stats.q01 + eps) - 1
        return np.where((stats.q01 == stats.q99) & (values != stats.q01), np.nan, 0) if clipped else mapped

    return formula


BOUNDED_MODES = {"minmax": bounded, "zscore": bounded}
CLIPPING_MODES = {"quantile": quantile(1e-8, clipped=True), "zscore": zscore(1e-8), "minmax": bounded}


def blow_ups(trainer: str, modes: Mapping[str, Formula], field: Field, stats: FieldStats) -> Iterator[str]:
    for mode, formula in modes.items():
        with np.errstate(all="ignore"):
            mapped = np.stack([formula(stats, stats.min), formula(stats, stats.max)])
        for n in np.flatnonzero(~(np.abs(mapped) <= _TOO_LARGE).all(0) & (stats.finite > 0)).tolist():
            side = int(np.abs(mapped[:, n]).argmax())
            value, result = (stats.min, stats.max)[side][n], mapped[side, n]
            if np.isnan(result):
                what = f"clips its {value:.6g} and cannot give it back"
            else:
                what = f"maps its {value:.6g} to {result:,.0f}"
            if mode == "quantile":
                why = f"q01 is {stats.q01[n]:.6g} and q99 {stats.q99[n]:.6g}"
            else:
                why = f"std is {stats.std[n]:.6g}"
            name = f" ({field.columns[n]})" if field.columns else ""
            remedy = "Use another mode" + (f", or add --leave-alone {n}." if field.name == "action" else ".")
            yield f"{field.name}, dimension {n}{name}: {why}, so {trainer} in {mode} mode {what}. {remedy}"
