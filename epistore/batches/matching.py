"""Finding a dataset's statistics, and checking that they are those of the actions that it gives."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from epistore.prep.episodes.splits import fitting_split
from epistore.prep.normalizer import Normalize, Normalizer
from epistore.schemas.chunking import ActionChunks, spell
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.progress import Progress
from epistore.schemas.stats import Stats, episodes_digest
from epistore.store.reader import Store


class HasState(Protocol):
    """A normalizer of ours, or another project's whose state has the min-max keys."""

    def state_dict(self) -> Mapping[str, Any]: ...


def as_normalizer(given: HasState) -> Normalizer:
    if isinstance(given, Normalizer):
        return given
    has_state = callable(getattr(given, "state_dict", None)) and not isinstance(given, type)
    state = given.state_dict() if has_state else None
    if not isinstance(state, Mapping):
        raise UsageError(
            f"normalizer is a {type(given).__name__}, which has no state_dict() that gives a dict.",
            "Pass an object whose state_dict() has obs_min, obs_max, act_min, act_max and eps. "
            "For such a dict itself, use Normalizer.from_state_dict.",
        )
    return Normalizer.from_state_dict(state)


def stats_of_all_episodes(store: Store) -> Stats:
    """The default statistics, which are fitted again if they are those of a training split."""
    stats = store.stats()
    if len(stats.episodes) == len(store):
        return stats
    from epistore.jobs.stats.fitting import fit_stats

    groups = [[field] for field in store.fields.values() if field.name in stats.fields]
    return fit_stats(store.read, groups, store.episodes, None, 2, Progress())


def find_stats(
    store: Store, name: str | Stats, episodes: Ints, chunking: ActionChunks, normalize: Normalize
) -> Stats:
    """For deltas, the default statistics of the action are fitted now, on the training windows."""
    stats = name if isinstance(name, Stats) else store.stats(name)
    if isinstance(name, str) and name != "default":
        check_episodes(store, stats, episodes)
    elif chunking.delta:
        from epistore.jobs.stats.action_chunks import fit_chunks

        fitted = dict(stats.fields)
        if normalize is not None:
            fitted["action"] = fit_chunks(store, stats.episodes, chunking, False, 2, Progress())
        return replace(stats, fields=fitted, chunking=chunking)
    return stats


def check_widths(normalizer: Normalizer, obs_keys: list[str], obs_dim: int, act_dim: int) -> None:
    sizes = len(normalizer.obs), len(normalizer.action)
    if sizes != (obs_dim, act_dim) or normalizer.obs_keys not in (None, obs_keys):
        raise UsageError(
            f"{normalizer} does not fit this dataset, which has obs_dim={obs_dim}, "
            f"act_dim={act_dim} and obs_keys={obs_keys}.",
            "Pass the obs_keys that it was fitted with, in the same order.",
        )


def check_chunking(fitted: ActionChunks | None, used: ActionChunks) -> None:
    """Statistics of the plain column fit any horizon, but no deltas."""
    if fitted == used or (fitted is None and not used.delta):
        return
    flags = (
        f"--horizon {used.window.length} --obs-horizon {used.anchor + 1} "
        f"--action-horizon {used.window.pad_after + 1}"
    )
    if used.delta:
        flags += f" --delta {spell(used.delta)} --state-keys {','.join(used.state_keys)}"
    remedy = f"Match the dataset's arguments to them, or fit others: epistore fit-norm STORE {flags}"
    if fitted is None or str(fitted) != str(used):
        cause = f"the statistics are of {fitted or 'plain actions'}, but the dataset gives {used}."
        raise UsageError(cause, remedy)
    cause = "The statistics are of windows with another obs_horizon or action_horizon than the dataset's."
    warnings.warn(f"{cause} {remedy}", EpistoreWarning, stacklevel=4)


def check_episodes(store: Store, fitted: Stats | Normalizer, episodes: Ints) -> None:
    """They should be the dataset's own, or the training episodes."""
    training = store.split(fitting_split(store.splits, store.episodes.lengths))
    if isinstance(fitted, Stats):
        fits = any(np.array_equal(fitted.episodes, own) for own in (episodes, training))
    else:
        digests = (episodes_digest(store.episodes, own) for own in (episodes, training))
        fits = fitted.episodes_digest is None or fitted.episodes_digest in digests
    if not fits:
        message = "The statistics were fitted on other episodes than this dataset's or its training split's."
        warnings.warn(message, EpistoreWarning, stacklevel=3)
