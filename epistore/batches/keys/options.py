"""The keywords that datasets of steps share or pass on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from epistore.batches.matching import HasState
from epistore.prep.normalizer import Normalize
from epistore.schemas.chunking import Dimensions
from epistore.schemas.errors import UsageError
from epistore.schemas.stats import Stats

Transform = Callable[[dict[str, Any]], Mapping[str, Any]]


class StepOptions(TypedDict, total=False):
    """The keywords that every dataset of steps takes.

    Attributes:
        task: Adds `task`, the text of the item's step or else of its episode, and `task_index`, its place
            in the dataset's `tasks`. No task gives "" and -1.
        tokenizer: A Hugging Face tokenizer, its name or its folder. Adds the task, and also `task_tokens`
            int64 and `task_mask` bool, padded on the right.
        max_task_tokens: The length of those two, 48 by default. Longer tasks are cut, with a warning.
        ids: Adds `episode`, its number in the store, and `step`, counted in that episode.
        pad_dims: Pads observations and actions with zeros to this width, after normalizing, and adds
            `obs_dim_mask` and `action_dim_mask`.
        discrete: Gives actions that are whole numbers as int64, unscaled.
        transform: A function from a whole batch to a batch. A single item passes as a batch of one.
    """

    task: bool
    tokenizer: Any
    max_task_tokens: int
    ids: bool
    pad_dims: int | None
    discrete: bool
    transform: Transform | None


class _WindowItemOptions(StepOptions, total=False):
    split: str | None
    image_keys: Sequence[str] | None
    normalize: Normalize
    stats: str | Stats
    pad_before: int | None
    pad_after: int | None
    dict_obs: bool
    extra_keys: Sequence[str]
    horizons: Mapping[str, int] | None
    next_obs: bool
    goal_obs: bool
    delta: Dimensions
    state_keys: Sequence[str] | None
    verify: bool


class WindowOptions(_WindowItemOptions, total=False):
    """The keywords of `Windows`, for the constructors that pass them on."""

    obs_keys: Sequence[str] | None
    normalizer: HasState | None


class Hdf5Options(_WindowItemOptions, total=False):
    """The keywords of `Windows` that `from_hdf5` passes on."""

    pred_horizon: int | None
    obs_horizon: int | None
    action_horizon: int | None


def check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in StepOptions.__annotations__:
            raise TypeError(f"got an unexpected keyword argument '{name}'")
        if name in ("task", "ids", "discrete") and not isinstance(value, bool | np.bool_):
            raise UsageError(f"{name} must be True or False, but is {value!r:.80}.")
