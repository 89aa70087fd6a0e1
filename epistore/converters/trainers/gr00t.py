"""GR00T's `meta/stats.json`, and the `relative_stats.json` beside it."""

import hashlib
import json
from collections.abc import Mapping

from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import SIX, Document, Fit, pick
from epistore.converters.trainers.lerobot import declared_features, declared_width, fitted_features
from epistore.converters.trainers.trainer import Convention, Trainer
from epistore.schemas.errors import UsageError
from epistore.schemas.stats import FieldStats
from epistore.schemas.wording import listing


def _document(fit: Fit) -> Document:
    if fit.per_offset is not None and (chunking := fit.stats.chunking):
        tables = {m: v.reshape(chunking.window.length, -1) for m, v in pick(fit.per_offset, SIX).items()}
        groups = _relative_groups(fit, set(chunking.delta))
        fit.beside["relative_stats.json"] = {
            key: {m: v[:, own] for m, v in tables.items()} for key, own in groups.items()
        }
    declared = declared_features(fit)
    fitted = {
        name: of
        for name, (field, of) in fitted_features(fit, declared).items()
        if field.kind == "array" and ("float" in field.dtype or field.role in ("action", "observation"))
    }
    document: Document = {name: pick(of, SIX) for name, of in fitted.items()}
    if fit.convention == "fingerprints" and (fingerprints := _fingerprints(fit, fitted, declared)):
        document["__fingerprints__"] = fingerprints
    return document


def _fingerprints(fit: Fit, fitted: Mapping[str, FieldStats], declared: Mapping[str, Document]) -> Document:
    """GR00T recomputes an entry without one. An entry of another width than its feature must be."""
    if fit.beside:
        fit.warnings.append(
            "relative_stats.json has no fingerprints, as they depend on the embodiment's config. "
            "A GR00T that checks them computes that file again."
        )
    if not declared:
        fit.warnings.append(
            "GR00T overwrites statistics that have no fingerprints, which are made from meta/info.json. "
            "Run `epistore export --to lerobot`, and fit on the export."
        )
        return {}
    matching = [name for name, of in fitted.items() if declared_width(declared.get(name, {})) == len(of.mean)]
    if others := [name for name in fitted if name in declared and name not in matching]:
        fit.warnings.append(
            f"GR00T will overwrite the statistics of {listing(others)}, as info.json declares another shape. "
            "Run `epistore export --to lerobot` with the same flags, and fit on the export."
        )
    return {name: _fingerprint(name, declared[name]) for name in matching}


def _fingerprint(name: str, feature: Document) -> str:
    schema = {"dtype": feature["dtype"], "feature": name, "shape": feature["shape"]}  # in sorted order
    text = json.dumps(schema, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _relative_groups(fit: Fit, delta: set[int]) -> dict[str, slice]:
    """GR00T looks them up by the action's groups in modality.json, and subtracts the state's of that name."""
    try:
        spans = {
            side: {key: (own["start"], own["end"]) for key, own in fit.metadata["modality"][side].items()}
            for side in ("action", "state")
        }
    except (KeyError, TypeError, AttributeError):
        return {"action": slice(None)}
    groups = {key: span for key, span in spans["action"].items() if delta & set(range(*span))}
    for key, span in groups.items():
        if not delta >= set(range(*span)) or spans["state"].get(key) != span:
            cause = (
                f"GR00T makes all of '{key}' (dimensions "
                f"{span[0]}-{span[1] - 1}) relative to the state of that name."
            )
            raise UsageError(cause, "Give --delta whole groups of modality.json that lie alike in both.")
    return {key: slice(*span) for key, span in groups.items()} or {"action": slice(None)}


GR00T = Trainer(
    "stats.json",
    _document,
    formulas.CLIPPING_MODES,
    pooling="per-offset",
    observes="all",
    conventions={
        "fingerprints": Convention("with the __fingerprints__ that keep GR00T from computing them again"),
        "plain": Convention("without __fingerprints__, for readers that take every key for a feature"),
    },
)
