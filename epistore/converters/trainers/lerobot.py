"""LeRobot's `meta/stats.json`, which it looks up by the feature names of the dataset's `info.json`."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from epistore.converters.exports import distinct, recorded_fields
from epistore.converters.exports.lerobot.depth import is_depth
from epistore.converters.exports.lerobot.names import feature_name
from epistore.converters.formats.lerobot.clips import millimetres
from epistore.converters.formats.lerobot.meta import Feature
from epistore.converters.trainers import formulas
from epistore.converters.trainers.fit import Document, Fit, pick
from epistore.converters.trainers.trainer import Convention, Trainer
from epistore.schemas.fields import Field
from epistore.schemas.stats import MEASURES, FieldStats
from epistore.schemas.wording import listing, natural_key


class FittedFeature(NamedTuple):
    field: Field
    stats: FieldStats


def declared_features(fit: Fit) -> dict[str, Document]:
    """What `info.json` says of each feature, for sources that are or were LeRobot datasets."""
    declared: dict[str, Document] = {}
    for origin in fit.source.origins:
        if origin.format == "lerobot":
            declared = origin.metadata.get("features", {}) | declared
    return declared


def declared_width(feature: Document) -> int | None:
    shape = feature.get("shape")
    if isinstance(shape, list) and all(isinstance(size, int) for size in shape):
        return int(math.prod(shape))
    return None


def fitted_features(fit: Fit, declared: Mapping[str, Document]) -> dict[str, FittedFeature]:
    """By their declared names, else as an export names them. `--state-keys` make `observation.state`."""
    recorded = {field.name: field for field in recorded_fields(fit.source)}
    fields = [recorded[name] for name in fit.stats.fields if name in recorded]
    exported = {feature_name(field) for field in fields}

    def name_of(field: Field) -> str:
        own = field.source_name or field.name
        return own if own in declared and own not in exported else feature_name(field)

    features = {
        name: FittedFeature(field, fit.action if field.name == "action" else fit.stats[field.name])
        for name, field in distinct(fields, name_of).items()
    }
    features = _action_parts(fit, declared) | features
    if fit.state_keys:
        state = fit.joined(fit.states)
        features["observation.state"] = FittedFeature(
            Field.of("obs/state", "float32", state.mean.shape), state
        )
    _warn_of_missing(fit, declared, features)
    return features


def _action_parts(fit: Fit, declared: Mapping[str, Document]) -> dict[str, FittedFeature]:
    """The features such as `action.arm` that were joined into the action, each with its own dimensions."""
    if fit.action_keys is None:
        return {}
    names = [key.replace("/", ".", 1) for key in fit.action_keys]
    if not names and not declared.keys() & {"action", "actions"}:
        names = sorted((name for name in declared if name.startswith("action.")), key=natural_key)
    widths = [declared_width(declared.get(name, {})) or 0 for name in names]
    if "action" not in fit.stats.fields or not all(widths) or sum(widths) != len(fit.action.mean):
        return {}
    action, parts, first = fit.action, {}, 0
    for name, width in zip(names, widths, strict=True):
        measures = pick(action, ("finite", *MEASURES)).values()
        stats = FieldStats(action.count, *(values[first : first + width] for values in measures))
        parts[name] = FittedFeature(fit.source.fields["action"].replace(shape=(width,), columns=None), stats)
        first += width
    return parts


def _warn_of_missing(fit: Fit, declared: Mapping[str, Document], found: Mapping[str, FittedFeature]) -> None:
    missing = [name for name, own in declared.items() if "float" in own["dtype"] and name not in found]
    if missing:
        fit.warnings.append(
            f"info.json declares {listing(missing)}, but the file has no statistics under such a name. "
            "If the policy reads it, fit on that dataset alone and with all its fields."
        )


def _document(fit: Fit) -> Document:
    if cameras := [field.name for field in fit.observed("image") if field.name not in fit.stats.fields]:
        fit.warnings.append(
            f"LeRobot will silently leave {', '.join(cameras)} unnormalized: add --image-stats."
        )
    declared = declared_features(fit) if fit.convention == "source" else {}
    document = {}
    for name, (field, of) in fitted_features(fit, declared).items():
        shape, divisor = field.shape or (1,), 1
        if field.kind == "image":
            shape, divisor = (-1, 1, 1), _pixel_divisor(fit, field, declared.get(name))
        measures = {
            measure: values.reshape(shape) / divisor for measure, values in pick(of, MEASURES).items()
        }
        document[name] = {**measures, "count": [of.count]}
    return document


def _pixel_divisor(fit: Fit, field: Field, declared: Document | None) -> int:
    """Colours go from 0 to 1, and depth is in the feature's `depth_unit`."""
    if declared is None and is_depth(field):
        return 1  # an export keeps the values, and widens eight bits to sixteen
    if field.dtype == "uint8":
        return 255
    if declared is None or declared["dtype"] != "video":
        return 1  # pictures of depth are read in the unit that they were recorded in
    settings = msgspec.convert(declared, Feature, strict=False).settings
    if millimetres(settings) is None:
        fit.warnings.append(
            f"The statistics of {field.name} are in its video's own codes, which LeRobot reads as depths. "
            "Add the video's depth_min, depth_max, shift and use_log to meta/info.json."
        )
        return 1
    return 1000 if settings.get("depth_unit") == "m" else 1


LEROBOT = Trainer(
    "stats.json",
    _document,
    {"quantile": formulas.quantile(1e-8), "zscore": formulas.zscore(1e-8), "minmax": formulas.bounded},
    pooling="complete",
    observes="all",
    conventions={
        "source": Convention("the names and depth units of the source's info.json, where it has one"),
        "export": Convention("the names that `export --to lerobot` gives"),
    },
)
