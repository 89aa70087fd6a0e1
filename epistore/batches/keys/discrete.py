"""Keeping a normalizer away from actions that are classes or counts."""

import warnings
from collections.abc import Mapping

from epistore.prep.normalizer import Normalize
from epistore.prep.scaling import Scaling
from epistore.schemas.errors import EpistoreWarning, UsageError
from epistore.schemas.fields import Field


def sparing_actions(normalize: Normalize) -> Normalize:
    """The same modes for the observations, and none for the action unless one is named."""
    return {"action": None, **(normalize if isinstance(normalize, Mapping) else {"obs": normalize})}


def check_action_scaling(action: Field, scaling: Scaling, discrete: bool) -> None:
    if not scaling.center.any() and (scaling.scale == 1).all():
        return
    if discrete:
        raise UsageError(
            "discrete=True gives actions unscaled, but the normalizer scales them.",
            "Use normalize={'action': None}, or the normalizer of a dataset with discrete=True.",
        )
    if action.numpy_dtype.kind in "iu":
        message = (
            f"The actions are whole numbers ({action.dtype}), and are being scaled. If they are classes, "
            "pass discrete=True. If they are amounts, convert them as floats."
        )
        warnings.warn(message, EpistoreWarning, stacklevel=4)
