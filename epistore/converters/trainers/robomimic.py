"""robomimic's offsets and scales."""

import numpy as np

from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import Document, Fit
from epistore.converters.trainers.trainer import Trainer
from epistore.schemas.fields import short_name

_NO_RANGE = 1e-4


def _document(fit: Fit) -> Document:
    action, alone = fit.action, list(fit.stats.left_alone)
    if fit.mode == "zscore":
        offset, scale = action.mean, np.where(action.std < 1e-6, 1, action.std)
    else:
        flat = action.max - action.min < _NO_RANGE
        scale = np.where(flat, 1, (action.max - action.min) / 1.999998)
        offset = action.min + np.where(flat, 0, 0.999999 * scale)
        offset[alone], scale[alone] = 0, 1
    observed = {}
    for field in fit.observed("array"):
        of = fit.stats[field.name]
        shape = (1, *(field.shape or (1,)))
        observed[short_name(field.name)] = {
            "offset": of.mean.reshape(shape),
            "scale": of.std.reshape(shape) + 1e-3,
        }
    actions = {"actions": {"offset": offset[None], "scale": scale[None]}}
    return {"obs_normalization_stats": observed, "action_normalization_stats": actions}


ROBOMIMIC = Trainer("normalization_stats.json", _document, formulas.BOUNDED_MODES, observes="all")
