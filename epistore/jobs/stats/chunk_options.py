"""From the flags of `fit-norm` to the chunks of actions that they describe."""

from typing import get_args

from epistore.converters.trainers import TRAINERS
from epistore.prep.actions.deltas import delta_keys
from epistore.schemas.chunking import ActionChunks, Dimensions, Pooling, dimensions
from epistore.schemas.errors import UsageError
from epistore.schemas.limits import MAX_STAT_DIMS
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.windows import WindowSpec


def choose_pooling(given: Pooling | None, trainer: str, has_pads: bool, save: str | None) -> Pooling:
    """Statistics that are saved in a store are for its datasets, which cut windows."""
    pooling = given or (
        "windows" if has_pads or (save and trainer == "native") else TRAINERS[trainer].pooling
    )
    if pooling not in get_args(Pooling) or (pooling == "per-offset" and (trainer != "gr00t" or save)):
        remedy = "Choose repeat, complete or windows. per-offset is gr00t's."
        raise UsageError(f"--pooling is '{pooling}'.", remedy)
    return pooling


def choose_window(
    horizon: int, pooling: Pooling, observed: int | None, acted: int | None, usual: Recipe
) -> WindowSpec:
    if pooling != "windows":
        return WindowSpec(horizon, 0, horizon - 1 if pooling == "repeat" else 0)
    observed = min(usual.obs_horizon, horizon) if observed is None else observed
    return WindowSpec.from_horizons(horizon, observed, usual.action_horizon if acted is None else acted)


def choose_chunks(
    source: Source, window: WindowSpec, delta: Dimensions, states: tuple[str, ...], pooling: Pooling
) -> ActionChunks:
    width = source.fields["action"].width
    if pooling == "per-offset" and window.length * width > MAX_STAT_DIMS:
        raise UsageError(f"--horizon times the action's width is past {MAX_STAT_DIMS:,}.", "Shorten it.")
    relative = dimensions("--delta", delta, width)
    keys = delta_keys(source.fields, states, relative, "--state-keys")
    return ActionChunks(window, window.pad_before, relative, keys)
