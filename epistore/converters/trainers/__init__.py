"""The statistics files that trainers read. docs/statistics.md has each one's keys and formulas."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from epistore.converters.trainers import documents, formulas
from epistore.converters.trainers.fit import Fit
from epistore.schemas.chunking import Pooling


class Trainer(NamedTuple):
    """`modes` are the ways in which it may use the file, its usual one first."""

    file: str
    document: Callable[[Fit], dict[str, Any]]
    modes: Mapping[str, formulas.Formula]
    pooling: Pooling = "repeat"
    observes: str = "state"  # what it normalizes beside the action: "state", "obs_keys" or "all"


_OWN = {"minmax": formulas.bounded, "zscore": formulas.zscore(1e-6), "quantile": formulas.quantile(1e-6)}
_PLAIN = {"minmax": formulas.bounded, "zscore": formulas.bounded}
_OXE = {
    "quantile": formulas.quantile(1e-8, clipped=True),
    "zscore": formulas.zscore(1e-8),
    "minmax": formulas.bounded,
}
_LEROBOT = {"quantile": formulas.quantile(1e-8), "zscore": formulas.zscore(1e-8), "minmax": formulas.bounded}

TRAINERS = {
    "native": Trainer("stats.json", documents.native, _OWN, observes="obs_keys"),
    "minmax": Trainer("minmax.json", documents.minmax, {"minmax": formulas.bounded}, observes="obs_keys"),
    "openpi": Trainer(
        "norm_stats.json",
        documents.openpi,
        {"quantile": formulas.quantile(1e-6), "zscore": formulas.zscore(1e-6)},
    ),
    "lerobot": Trainer("stats.json", documents.lerobot, _LEROBOT, "complete", "all"),
    "gr00t": Trainer("stats.json", documents.gr00t, _OXE, "per-offset", "all"),
    "openvla": Trainer("dataset_statistics.json", documents.openvla, _OXE),
    "octo": Trainer("dataset_statistics.json", documents.octo, _OXE),
    "diffusion-policy": Trainer("normalizer.pt", documents.diffusion_policy, _PLAIN, observes="all"),
    "robomimic": Trainer("normalization_stats.json", documents.robomimic, _PLAIN, observes="all"),
    "act": Trainer("dataset_stats.pkl", documents.act, {"zscore": formulas.bounded}),
}
