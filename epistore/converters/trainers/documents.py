"""Each trainer's file, as a dict whose leaves may be arrays."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from epistore.converters.exports import distinct, is_derived
from epistore.converters.exports.lerobot.names import feature_name
from epistore.converters.trainers.fit import Fit
from epistore.prep.normalizer import Normalizer
from epistore.prep.observations import find_fields
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, short_name
from epistore.schemas.stats import MEASURES, FieldStats, episodes_digest

Document = dict[str, Any]
_SIX = ("mean", "std", "min", "max", "q01", "q99")
_NO_RANGE = 1e-4


def native(fit: Fit) -> Document:
    stats = fit.stats
    return {
        "split": stats.split,
        "episodes": len(stats.episodes),
        "episodes_digest": episodes_digest(fit.source.episodes, stats.episodes),
        "sources": [origin.path for origin in fit.source.origins[:100]],
        "chunking": msgspec.to_builtins(stats.chunking),
        "left_alone": stats.left_alone,
        "obs_keys": fit.obs_keys,
        # As text, or a folder's statistics file would look like a log of one step.
        "shapes": {name: "x".join(map(str, fit.source.fields[name].shape)) for name in stats.fields},
        "fields": {name: of.to_json() for name, of in stats.fields.items()},
    }


def minmax(fit: Fit) -> Document:
    state = Normalizer.fit(fit.source.fields, fit.stats, fit.obs_keys, "minmax").state_dict()
    return {key: np.array(value, float) if isinstance(value, list) else value for key, value in state.items()}


def openpi(fit: Fit) -> Document:
    if fit.stats.chunking is None:
        fit.warnings.append(
            "openpi fits on chunks of actions: add its --horizon, and --delta if it uses deltas."
        )
    sides = {"state": fit.joined(fit.states), "actions": fit.action}
    return {"norm_stats": {key: _pick(of, ("mean", "std", "q01", "q99")) for key, of in sides.items()}}


def lerobot(fit: Fit) -> Document:
    if cameras := [f.name for f in _observed(fit, "image") if f.name not in fit.stats.fields]:
        fit.warnings.append(
            f"LeRobot will silently leave {', '.join(cameras)} unnormalized: add --image-stats."
        )
    document = {}
    for name, (field, of) in _features(fit).items():
        is_image = field.kind == "image"
        shape = (-1, 1, 1) if is_image else field.shape or (1,)
        scale = 255 if is_image and field.dtype == "uint8" else 1
        measures = {m: values.reshape(shape) / scale for m, values in _pick(of, MEASURES).items()}
        document[name] = {**measures, "count": [of.count]}
    return document


def gr00t(fit: Fit) -> Document:
    if fit.per_offset is not None and (chunking := fit.stats.chunking):
        tables = {m: v.reshape(chunking.window.length, -1) for m, v in _pick(fit.per_offset, _SIX).items()}
        groups = _relative_groups(fit, set(chunking.delta))
        fit.beside["relative_stats.json"] = {
            key: {m: v[:, own] for m, v in tables.items()} for key, own in groups.items()
        }
    features = _features(fit).items()
    return {
        name: _pick(of, _SIX)
        for name, (f, of) in features
        if f.kind == "array" and ("float" in f.dtype or f.role in ("action", "observation"))
    }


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


def openvla(fit: Fit, names: tuple[str, ...] = _SIX) -> Document:
    def side(of: FieldStats) -> Document:
        return dict(zip(names, _pick(of, _SIX).values(), strict=True))

    action = side(fit.stats["action"] if fit.stats.left_alone else fit.action)
    states = fit.states
    if fit.stats.left_alone:
        action["mask"] = ~np.isin(np.arange(len(fit.action.mean)), fit.stats.left_alone)
    proprio = side(fit.joined(states)) if states else dict.fromkeys(names, np.zeros(len(fit.action.mean)))
    steps = int(fit.source.episodes.lengths[fit.stats.episodes].sum())
    counts = {"num_transitions": steps, "num_trajectories": len(fit.stats.episodes)}
    return {fit.name: {"action": action, "proprio": proprio, **counts}}


def octo(fit: Fit) -> Document:
    return openvla(fit, (*_SIX[:4], "p01", "p99"))


def diffusion_policy(fit: Fit) -> Document:
    """`obs` is for its policies on vectors, and the keys by name for those on images."""
    observed = _observed(fit, "array") + _observed(fit, "image")
    named = distinct(observed, lambda field: short_name(field.name).replace(".", "_"))
    if taken := [key for key in ("obs", "action") if key in named]:
        cause = f"'{named[taken[0]].name}' would take the key '{taken[0]}'."
        raise UsageError(cause, "Leave it out with --drop.")
    sides = {key: fit.stats[field.name] for key, field in named.items() if field.kind == "array"}
    if joined := find_fields(fit.source.fields, fit.obs_keys, "array", "--obs-keys"):
        sides["obs"] = fit.joined(joined)
    entries = {}
    for key, of in (sides | {"action": fit.action}).items():
        std = _sample_std(of, fit.stats.left_alone if key == "action" else ())
        if fit.mode == "zscore":
            scale = np.where(std < _NO_RANGE, 1, 1 / np.maximum(std, _NO_RANGE))
            offset = -of.mean * scale
        else:
            size = of.max - of.min
            scale = np.where(size < _NO_RANGE, 1, 2 / np.maximum(size, _NO_RANGE))
            offset = np.where(size < _NO_RANGE, -of.min, -of.min * scale - 1)
        entries[key] = scale, offset, of.min, of.max, of.mean, std
    pixels = tuple(np.array([[2], [-1], [0], [1], [0.5], [12**-0.5]]))  # 0...1 onto -1...1, whatever the data
    entries |= {key: pixels for key, field in named.items() if field.kind == "image"}
    names = ("scale", "offset", *(f"input_stats.{measure}" for measure in ("min", "max", "mean", "std")))
    return {
        f"params_dict.{key}.{name}": values.astype(np.float32)
        for key, entry in entries.items()
        for name, values in zip(names, entry, strict=True)
    }


def robomimic(fit: Fit) -> Document:
    action, alone = fit.action, list(fit.stats.left_alone)
    if fit.mode == "zscore":
        offset, scale = action.mean, np.where(action.std < 1e-6, 1, action.std)
    else:
        flat = action.max - action.min < _NO_RANGE
        scale = np.where(flat, 1, (action.max - action.min) / 1.999998)
        offset = action.min + np.where(flat, 0, 0.999999 * scale)
        offset[alone], scale[alone] = 0, 1
    observed = {}
    for field in _observed(fit, "array"):
        of = fit.stats[field.name]
        shape = (1, *(field.shape or (1,)))
        observed[short_name(field.name)] = {
            "offset": of.mean.reshape(shape),
            "scale": of.std.reshape(shape) + 1e-3,
        }
    actions = {"actions": {"offset": offset[None], "scale": scale[None]}}
    return {"obs_normalization_stats": observed, "action_normalization_stats": actions}


def act(fit: Fit) -> Document:
    states, episodes = fit.states, fit.source.episodes
    document: dict[str, Array] = {}
    for key, of, alone in (("action", fit.action, fit.stats.left_alone), ("qpos", fit.joined(states), ())):
        document |= {f"{key}_mean": of.mean, f"{key}_std": np.maximum(_sample_std(of, alone), 1e-2)}
    last = fit.stats.episodes[episodes.lengths[fit.stats.episodes] > 0][-1]
    start, stop = int(episodes.starts[last]), int(episodes.ends[last])
    rows = fit.source.read([field.name for field in states], start, stop)
    document["example_qpos"] = np.hstack([rows[field.name].reshape(-1, field.width) for field in states])
    return {key: values.astype(np.float32) for key, values in document.items()}


def _pick(of: FieldStats, measures: Iterable[str]) -> dict[str, Array]:
    return {measure: getattr(of, measure) for measure in measures}


def _sample_std(of: FieldStats, alone: tuple[int, ...]) -> Array:
    correction = np.sqrt(of.finite / np.maximum(of.finite - 1, 1))
    return replace(of, std=of.std * correction).with_identity(alone).std


def _observed(fit: Fit, kind: str) -> list[Field]:
    fields = (f for f in fit.source.fields.values() if f.kind == kind and f.role == "observation")
    return [field for field in fields if kind == "image" or field.name in fit.stats.fields]


def _features(fit: Fit) -> dict[str, tuple[Field, FieldStats]]:
    """By LeRobot's names. `--state-keys` are joined into `observation.state`."""
    fields = [f for name in fit.stats.fields if not is_derived(fit.source, f := fit.source.fields[name])]
    features = {
        name: (f, fit.action if f.name == "action" else fit.stats[f.name])
        for name, f in distinct(fields, feature_name).items()
    }
    if fit.state_keys:
        state = fit.joined(fit.states)
        features["observation.state"] = Field.of("obs/state", "float32", state.mean.shape), state
    return features
