"""Whether statistics are those of the actions that a dataset gives."""

import warnings

import numpy as np

from epistore.prep.normalizer import Normalizer
from epistore.prep.splits import fitting_split
from epistore.schemas.chunking import ActionChunks, spell
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Ints
from epistore.schemas.stats import Stats, episodes_digest
from epistore.store.reader import Store


def check_chunking(fitted: ActionChunks | None, used: ActionChunks) -> None:
    """Statistics of the plain column fit any horizon, but no deltas."""
    if fitted == used or (fitted is None and not used.delta):
        return
    flags = (
        f"--horizon {used.window.length} --obs-horizon {used.anchor + 1} "
        f"--action-horizon {used.window.pad_after + 1}"
    )
    flags += f" --delta {spell(used.delta)} --state-keys {','.join(used.state_keys)}" * bool(used.delta)
    remedy = f"Match the dataset's arguments to them, or fit others: epistore fit-norm STORE {flags}"
    if fitted is None or str(fitted) != str(used):
        raise UsageError(
            f"the statistics are of {fitted or 'plain actions'}, but the dataset gives {used}.", remedy
        )
    cause = "The statistics are of windows with another obs_horizon or action_horizon than the dataset's."
    warnings.warn(f"{cause} {remedy}", EpistoreWarning, stacklevel=4)


def check_episodes(store: Store, fitted: Stats | Normalizer, episodes: Ints) -> None:
    """They should be the dataset's own, or the training episodes."""
    expected = episodes, store.split(fitting_split(store.splits, np.diff(store.episode_ends, prepend=0)))
    if isinstance(fitted, Stats):
        fits = any(np.array_equal(fitted.episodes, own) for own in expected)
    else:
        fits = fitted.episodes_digest is None or any(
            episodes_digest(store.episodes, own) == fitted.episodes_digest for own in expected
        )
    if not fits:
        message = "The statistics were fitted on other episodes than this dataset's or its training split's."
        warnings.warn(message, EpistoreWarning, stacklevel=3)
