"""The normalizer: the same mapping in a dataset and, alone, at deployment."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from epistore.prep.observations import find_field, find_fields
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Array, Field, short_name
from epistore.schemas.stats import FieldStats, Stats, json_numbers

EPS = 1e-6
MODES = ("minmax", "zscore", "quantile")
Normalize = str | Mapping[str, str | None] | None


@dataclass(frozen=True, eq=False)
class Scaling:
    """y = (x - center) / scale per dimension. Where `scale` is 0, y is 0 and the inverse gives `center`.

    `bounds` are the values that map to -1 and 1, for a scaling made from a range.
    """

    center: Array
    scale: Array
    bounds: tuple[Array, Array] | None = None

    @classmethod
    def from_range(cls, low: Array, high: Array, eps: float = EPS) -> "Scaling":
        half = np.where(high - low < eps, 0.0, (high - low) / 2)
        return cls(low + half, half, (low, high))

    @classmethod
    def fit(cls, field: Field, stats: Stats, mode: str | None) -> "Scaling":
        if mode is None:
            return cls(np.zeros(field.width), np.ones(field.width))
        if mode not in MODES:
            raise unknown_name("normalization", str(mode), MODES)
        if field.name not in stats.fields:
            raise UsageError(
                f"these statistics do not cover '{field.name}'.",
                f"Use others, or leave it as it is: normalize={{'{short_name(field.name)}': None}}.",
            )
        of = stats[field.name].with_identity(stats.left_alone if field.name == "action" else ())
        if mode == "zscore":
            return cls(of.mean, np.where(of.std < EPS, 0.0, of.std))
        return cls.from_range(of.min, of.max) if mode == "minmax" else cls.from_range(of.q01, of.q99)

    @classmethod
    def join(cls, parts: Sequence["Scaling"]) -> "Scaling":
        def joined(arrays: Sequence[Array]) -> Array:
            return np.concatenate([np.empty(0), *arrays])

        ranges = [part.bounds for part in parts if part.bounds is not None]
        bounds = joined([low for low, _ in ranges]), joined([high for _, high in ranges])
        center, scale = joined([part.center for part in parts]), joined([part.scale for part in parts])
        return cls(center, scale, bounds if len(ranges) == len(parts) else None)

    def __len__(self) -> int:
        return len(self.center)

    def __getitem__(self, dimensions: slice) -> "Scaling":
        return Scaling(self.center[dimensions], self.scale[dimensions])

    @cached_property
    def gain(self) -> Array:
        return np.asarray(np.divide(1.0, self.scale, out=np.zeros(len(self)), where=self.scale != 0))

    def apply(self, values: Any, inverse: bool = False) -> Any:
        """Works in float64 and returns the caller's kind of array, on its device, in its float dtype."""
        torch: Any = sys.modules.get("torch")  # whoever passes a tensor has imported it
        is_tensor = torch is not None and isinstance(values, torch.Tensor)
        values = values if is_tensor else np.asarray(values)
        if tuple(values.shape[-1:]) != (len(self),):
            raise UsageError(
                f"the normalizer has {len(self)} dimensions here, but the values have "
                f"shape {tuple(values.shape)}.",
                "The last axis must be the dimensions, with observations joined in the order of obs_keys.",
            )
        center, factor = self.center, self.scale if inverse else self.gain
        if is_tensor:
            work = torch.float32 if values.device.type == "mps" else torch.float64  # MPS has no float64
            center, factor = (torch.tensor(v, dtype=work, device=values.device) for v in (center, factor))
        with np.errstate(invalid="ignore"):
            result = values * factor + center if inverse else (values - center) * factor
        if is_tensor:
            return result.to(values.dtype if values.is_floating_point() else torch.float32)
        return result.astype(values.dtype if values.dtype.kind == "f" else np.float32)


class Normalizer:
    """Maps observations and actions to the model's scale and back, on NumPy or torch values.

    `obs_shapes` gives the observation's fields in the order in which they are joined, where known.
    """

    def __init__(
        self,
        obs: Scaling,
        action: Scaling,
        obs_shapes: Mapping[str, tuple[int, ...]] | None = None,
        eps: float = EPS,
    ) -> None:
        self.obs, self.action, self.eps = obs, action, eps
        self.obs_shapes = None if obs_shapes is None else dict(obs_shapes)
        self.chunking: ActionChunks | None = (
            None  # what the action's statistics are of, if not its plain column
        )
        self.episodes_digest: str | None = None

    @classmethod
    def fit(
        cls, fields: Mapping[str, Field], stats: Stats, obs_keys: Sequence[str], normalize: Normalize
    ) -> "Normalizer":
        """`normalize` is one mode, or modes by field, where `"obs"` stands for every observation."""
        observed = find_fields(fields, obs_keys, "array", "obs_keys")
        if isinstance(normalize, Mapping):
            modes = {find_field(fields, k).name: mode for k, mode in normalize.items() if k not in _SIDES}
            obs_mode, action_mode = (normalize.get(side, "minmax") for side in _SIDES)
            if unused := sorted(set(modes) - {field.name for field in observed}):
                raise UsageError(
                    f"normalize names '{unused[0]}', which is neither in obs_keys nor the action.",
                    "Only those are normalized: add it to obs_keys, or take it out of normalize.",
                )
        else:
            modes, obs_mode, action_mode = {}, normalize, normalize
        obs = [Scaling.fit(field, stats, modes.get(field.name, obs_mode)) for field in observed]
        action = [Scaling.fit(fields["action"], stats, action_mode)] if "action" in fields else []
        fitted = cls(Scaling.join(obs), Scaling.join(action), {short_name(f.name): f.shape for f in observed})
        fitted.chunking = stats.chunking
        return fitted

    @classmethod
    def load(
        cls,
        file: str | PathLike[str] | Mapping[str, Any],
        normalize: Normalize = "minmax",
        obs_keys: Sequence[str] | None = None,
    ) -> "Normalizer":
        """From the native file of `fit-norm`, or its content. A `--for minmax` file works too."""
        try:
            document = file if isinstance(file, Mapping) else json.loads(Path(file).read_bytes())
            if "fields" not in document:
                return cls.from_state_dict(document)
            fields = {
                name: Field.of(name, "float64", tuple(map(int, re.findall(r"\d+", shape))))
                for name, shape in document["shapes"].items()
            }
            fitted = {name: FieldStats.from_json(own) for name, own in document["fields"].items()}
            chunking, keys = msgspec.convert(document["chunking"], ActionChunks | None), document["obs_keys"]
            stats = Stats(document["split"], np.arange(0), fitted, chunking, tuple(document["left_alone"]))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"these are not statistics that epistore wrote ({error})."
            raise UsageError(cause, "Write them with `epistore fit-norm PATH -o FILE`.") from None
        normalizer = cls.fit(fields, stats, keys if obs_keys is None else obs_keys, normalize)
        normalizer.episodes_digest = document.get("episodes_digest")
        return normalizer

    @property
    def obs_keys(self) -> list[str] | None:
        return None if self.obs_shapes is None else list(self.obs_shapes)

    def normalize_obs(self, obs: Any) -> Any:
        """Takes the joined vector [..., D], or a dict by name whose other entries pass through."""
        return self._apply_to_obs(obs, inverse=False)

    def unnormalize_obs(self, obs: Any) -> Any:
        return self._apply_to_obs(obs, inverse=True)

    def normalize_action(self, action: Any) -> Any:
        return self.action.apply(action)

    def unnormalize_action(self, action: Any) -> Any:
        return self.action.apply(action, inverse=True)

    def absolute_action(self, action: Any, state: Any) -> Any:
        """Undoes normalization and deltas for chunks [..., slots, A], from their raw states [..., S]."""
        result = self.unnormalize_action(action)
        if delta := list(self.chunking.delta if self.chunking else ()):
            state = (
                np.asarray(state)
                if isinstance(result, np.ndarray)
                else sys.modules["torch"].as_tensor(state).to(result)
            )
            result[..., delta] += state[..., None, :][..., delta]
        return result

    def _apply_to_obs(self, obs: Any, inverse: bool) -> Any:
        if not isinstance(obs, Mapping):
            return self.obs.apply(obs, inverse)
        if self.obs_shapes is None:
            raise UsageError(
                "this normalizer does not know the observation's fields, so it cannot take a dict.",
                "Pass the joined vector, or give obs_shapes to from_state_dict.",
            )
        result, start = dict(obs), 0
        for key, shape in self.obs_shapes.items():
            if key not in obs:
                raise UsageError(
                    f"the observation lacks '{key}'.", f"It needs: {', '.join(self.obs_shapes)}."
                )
            value = obs[key] if hasattr(obs[key], "reshape") else np.asarray(obs[key])
            stop = start + int(np.prod(shape))
            flat = value.reshape(*value.shape[: value.ndim - len(shape)], -1)
            result[key] = self.obs[start:stop].apply(flat, inverse).reshape(value.shape)
            start = stop
        return result

    def state_dict(self) -> dict[str, Any]:
        """Plain lists: `obs_min`, `obs_max`, `act_min`, `act_max` and `eps`.

        A side that is not scaled by a range has `_center` and `_scale` instead, and `chunking`
        is there if the actions were fitted as chunks.
        """
        state: dict[str, Any] = {}
        for side, scaling in (("obs", self.obs), ("act", self.action)):
            names = ("center", "scale") if scaling.bounds is None else ("min", "max")
            arrays = scaling.bounds or (scaling.center, scaling.scale)
            state |= {f"{side}_{name}": json_numbers(a) for name, a in zip(names, arrays, strict=True)}
        return (
            state
            | {"eps": self.eps}
            | ({"chunking": msgspec.to_builtins(self.chunking)} if self.chunking else {})
        )

    @classmethod
    def from_state_dict(
        cls, state: Mapping[str, Any], obs_shapes: Mapping[str, tuple[int, ...]] | None = None
    ) -> "Normalizer":
        """The inverse of `state_dict`. Values may be lists, arrays or tensors."""
        eps = float(state.get("eps", EPS))
        loaded = cls(_load_side(state, "obs", eps), _load_side(state, "act", eps), obs_shapes, eps)
        loaded.chunking = msgspec.convert(state.get("chunking"), ActionChunks | None)
        return loaded

    def __repr__(self) -> str:
        return f"Normalizer(obs_dim={len(self.obs)}, act_dim={len(self.action)}, obs_keys={self.obs_keys})"


_SIDES = ("obs", "action")


def _load_side(state: Mapping[str, Any], side: str, eps: float) -> Scaling:
    ranged = f"{side}_center" not in state
    keys = [f"{side}_{name}" for name in (("min", "max") if ranged else ("center", "scale"))]
    if missing := [key for key in keys if key not in state]:
        raise UsageError(
            f"the normalizer's state lacks '{missing[0]}'.",
            "Pass the result of state_dict(), or the content of a `fit-norm --for minmax` file.",
        )
    values = [state[key] for key in keys]
    first, second = (np.array(v.tolist() if hasattr(v, "tolist") else v, float).ravel() for v in values)
    if first.shape != second.shape:
        raise UsageError(f"'{keys[0]}' has {len(first)} values, but '{keys[1]}' has {len(second)}.")
    return Scaling.from_range(first, second, eps) if ranged else Scaling(first, second)
