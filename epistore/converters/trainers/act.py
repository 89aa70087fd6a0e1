"""ACT's `dataset_stats.pkl`."""

import numpy as np

from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import Document, Fit, sample_std
from epistore.converters.trainers.trainer import Trainer
from epistore.schemas.fields import Array


def _document(fit: Fit) -> Document:
    states, episodes = fit.states, fit.source.episodes
    document: dict[str, Array] = {}
    for key, of, alone in (("action", fit.action, fit.stats.left_alone), ("qpos", fit.joined(states), ())):
        document |= {f"{key}_mean": of.mean, f"{key}_std": np.maximum(sample_std(of, alone), 1e-2)}
    last = fit.stats.episodes[episodes.lengths[fit.stats.episodes] > 0][-1]
    start, stop = episodes.span(last)
    rows = fit.source.read([field.name for field in states], start, stop)
    document["example_qpos"] = np.hstack([rows[field.name].reshape(-1, field.width) for field in states])
    return {key: values.astype(np.float32) for key, values in document.items()}


ACT = Trainer("dataset_stats.pkl", _document, {"zscore": formulas.bounded})
