"""epistore's own files: all statistics, and the state of the min-max normalizer."""

import msgspec
import numpy as np

from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import Document, Fit
from epistore.converters.trainers.trainer import Trainer
from epistore.prep.normalizer import Normalizer
from epistore.schemas.stats import episodes_digest


def _native(fit: Fit) -> Document:
    stats = fit.stats
    return {
        "split": stats.split,
        "episodes": len(stats.episodes),
        "episodes_digest": episodes_digest(fit.source.episodes, stats.episodes),
        "sources": [origin.path for origin in fit.source.origins[:100]],
        "chunking": msgspec.to_builtins(stats.chunking),
        "left_alone": stats.left_alone,
        "obs_keys": fit.obs_keys,
        # As text, or a folder's statistics file would look like a log of one step.
        "shapes": {name: "x".join(map(str, fit.source.fields[name].shape)) for name in stats.fields},
        "fields": {name: of.to_json() for name, of in stats.fields.items()},
    }


def _minmax(fit: Fit) -> Document:
    state = Normalizer.fit(fit.source.fields, fit.stats, fit.obs_keys, "minmax").state_dict()
    return {key: np.array(value, float) if isinstance(value, list) else value for key, value in state.items()}


_MODES = {"minmax": formulas.bounded, "zscore": formulas.zscore(1e-6), "quantile": formulas.quantile(1e-6)}
NATIVE = Trainer("stats.json", _native, _MODES, observes="obs_keys")
MINMAX = Trainer("minmax.json", _minmax, {"minmax": formulas.bounded}, observes="obs_keys")
