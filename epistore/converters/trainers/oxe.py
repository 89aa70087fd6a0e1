"""The `dataset_statistics.json` of OpenVLA and Octo, which share a loader for Open X-Embodiment."""

from collections.abc import Mapping

import numpy as np

from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import SIX, Document, Fit, pick
from epistore.converters.trainers.trainer import Convention, Trainer
from epistore.schemas.chunking import spell
from epistore.schemas.stats import FieldStats

# The grippers that each loader masks, by the action's width. OpenVLA's loads no other widths.
_OPENVLA_GRIPPERS = {7: (6,), 10: (9,)}
_OCTO_GRIPPERS = {7: (6,), 8: (7,), 14: (6, 13), 16: (6, 13)}


def _document(fit: Fit, names: tuple[str, ...]) -> Document:
    """`names` are the trainer's own for the measures of `SIX`."""

    def side(of: FieldStats) -> Document:
        return dict(zip(names, pick(of, SIX).values(), strict=True))

    width = len(fit.action.mean)
    action = side(fit.stats["action"])
    if fit.stats.left_alone:
        action["mask"] = ~np.isin(np.arange(width), fit.stats.left_alone)
    entry = {
        "action": action,
        "proprio": side(fit.joined(fit.states)) if fit.states else dict.fromkeys(names, np.zeros(width)),
        "num_transitions": int(fit.source.episodes.lengths[fit.stats.episodes].sum()),
        "num_trajectories": len(fit.stats.episodes),
    }
    return entry if fit.convention == "top-level" else {fit.name: entry}


def _openvla(fit: Fit) -> Document:
    _check_mask(fit, "OpenVLA never normalizes", _OPENVLA_GRIPPERS)
    return _document(fit, SIX)


def _octo(fit: Fit) -> Document:
    """Its mask is a setting that some of its recipes leave out, so none is written unasked."""
    _check_mask(fit, "Octo's usual configs do not normalize", _OCTO_GRIPPERS)
    return _document(fit, ("mean", "std", "min", "max", "p01", "p99"))


def _check_mask(fit: Fit, habit: str, grippers_by_width: Mapping[int, tuple[int, ...]]) -> None:
    """A policy that is trained with one mask and run with another gets wrong actions."""
    grippers = grippers_by_width.get(len(fit.action.mean), ())
    if not set(grippers) <= set(fit.stats.left_alone):
        wanted = spell(tuple(sorted({*grippers, *fit.stats.left_alone})))
        fit.warnings.append(
            f"{habit} the gripper, but this file does. To mask it, add --leave-alone {wanted}."
        )


_CONVENTIONS = {
    "checkpoint": Convention("nested under the dataset's name; dataset_statistics=PATH needs top-level"),
    "top-level": Convention("for dataset_statistics=PATH; a checkpoint's unnorm_key needs checkpoint"),
}
OPENVLA = Trainer(
    "dataset_statistics.json",
    _openvla,
    formulas.CLIPPING_MODES,
    conventions=_CONVENTIONS,
    never_normalizes=_OPENVLA_GRIPPERS,
)
OCTO = Trainer("dataset_statistics.json", _octo, formulas.CLIPPING_MODES, conventions=_CONVENTIONS)
