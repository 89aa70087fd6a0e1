"""The normalizer: the same mapping in a dataset and, alone, at deployment."""

import copy
import json
import re
import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from epistore.prep.observations import find_field, find_fields
from epistore.prep.scaling import EPS, Scaling  # older pickles look for Scaling in this module
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, short_name
from epistore.schemas.stats import FieldStats, Stats, json_numbers
from epistore.schemas.windows import whole_number

Normalize = str | Mapping[str, str | None] | None


class Normalizer:
    """Maps observations and actions to the model's scale and back, in training and on a robot alike.

    It takes NumPy arrays or torch tensors, and keeps their float dtype and device. A constant dimension
    maps to 0, and back to its constant. Get one from `dataset.normalizer`, `load` or `from_state_dict`.

    Example:
        >>> state = {"obs_min": [0], "obs_max": [10], "act_min": [-2], "act_max": [2]}
        >>> normalizer = Normalizer.from_state_dict(state)
        >>> normalizer.normalize_obs([7.5]).tolist(), normalizer.unnormalize_action([0.5]).tolist()
        ([0.5], [1.0])
    """

    pad_dims: int | None = None

    def __init__(
        self,
        obs: Scaling,
        action: Scaling,
        obs_shapes: Mapping[str, tuple[int, ...]] | None = None,
        eps: float = EPS,
    ) -> None:
        """Puts a normalizer together from its parts.

        Args:
            obs: The center and scale of each dimension of the joined observation.
            action: Those of the action.
            obs_shapes: The observation's fields in the order in which they are joined, where known.
            eps: The range under which a dimension counted as constant.
        """
        self.obs, self.action, self.eps = obs, action, eps
        self.obs_shapes = None if obs_shapes is None else dict(obs_shapes)
        self.chunking: ActionChunks | None = None  # what the action's statistics are of, if of chunks
        self.episodes_digest: str | None = None

    @classmethod
    def fit(
        cls, fields: Mapping[str, Field], stats: Stats, obs_keys: Sequence[str], normalize: Normalize
    ) -> "Normalizer":
        """Makes a normalizer from fitted statistics.

        Args:
            fields: A store's `fields`.
            stats: Its statistics, such as `store.stats()`.
            obs_keys: The observations, in the order in which they are joined.
            normalize: "minmax", "zscore", "quantile" or None; or a dict of those by field, in which "obs"
                stands for every observation.

        Returns:
            A normalizer for those observations and the action.
        """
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
        """Reads what `epistore fit-norm` wrote.

        Args:
            file: The path of a native or a `--for minmax` file, or its parsed content.
            normalize: "minmax", "zscore", "quantile" or None; or a dict of those by field, in which "obs"
                stands for every observation. For a native file only.
            obs_keys: The observations to join, in place of those that a native file names.

        Returns:
            A normalizer, which needs neither the store nor torch.
        """
        try:
            document = file if isinstance(file, Mapping) else json.loads(Path(file).read_bytes())
            if "fields" not in document:
                return cls.from_state_dict(document)
            fields = {
                name: Field.of(name, "float64", tuple(map(int, re.findall(r"\d+", shape))))
                for name, shape in document["shapes"].items()
            }
            fitted = {name: FieldStats.from_json(own) for name, own in document["fields"].items()}
            chunking = msgspec.convert(document["chunking"], ActionChunks | None)
            keys = document["obs_keys"]
            stats = Stats(document["split"], np.arange(0), fitted, chunking, tuple(document["left_alone"]))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"these are not statistics that epistore wrote ({error})."
            raise UsageError(cause, "Write them with `epistore fit-norm PATH -o FILE`.") from None
        normalizer = cls.fit(fields, stats, keys if obs_keys is None else obs_keys, normalize)
        normalizer.episodes_digest = document.get("episodes_digest")
        return normalizer

    @property
    def obs_keys(self) -> list[str] | None:
        """The observation's fields in the order in which they are joined, or None if they are not known."""
        return None if self.obs_shapes is None else list(self.obs_shapes)

    def padded(self, pad_dims: int | None) -> "Normalizer":
        """The same mapping for a model whose vectors are filled up with zeros after normalizing.

        Args:
            pad_dims: The width of the model's observations and actions, or None for no padding.

        Returns:
            A normalizer that pads what it normalizes, and takes the padding off what it unnormalizes.
        """
        if pad_dims == self.pad_dims:
            return self
        if pad_dims is not None:
            pad_dims = whole_number("pad_dims", pad_dims)
            widest = max(len(self.obs), len(self.action))
            if pad_dims < widest:
                raise UsageError(
                    f"pad_dims is {pad_dims}, but the observation has {len(self.obs)} dimensions "
                    f"and the action {len(self.action)}.",
                    f"Pass pad_dims={widest} or more.",
                )
        result = copy.copy(self)
        result.pad_dims = pad_dims
        return result

    def normalize_obs(self, obs: Any) -> Any:
        """Maps observations to the model's scale.

        Args:
            obs: The joined vector [..., D], or a dict by name whose other entries pass through.

        Returns:
            New values of the same shape and kind.
        """
        return self._apply_to_obs(obs, inverse=False)

    def unnormalize_obs(self, obs: Any) -> Any:
        """Maps observations from the model's scale back to their own units.

        Args:
            obs: The joined vector [..., D], or a dict by name whose other entries pass through.

        Returns:
            New values of the same shape and kind.
        """
        return self._apply_to_obs(obs, inverse=True)

    def normalize_action(self, action: Any) -> Any:
        """Maps actions to the model's scale.

        Args:
            action: An array or tensor [..., A].

        Returns:
            New values of the same shape and kind.
        """
        return self.action.apply(action, pad_dims=self.pad_dims)

    def unnormalize_action(self, action: Any) -> Any:
        """Maps a model's actions back to their own units. Deltas stay deltas: see `absolute_action`.

        Args:
            action: An array or tensor [..., A].

        Returns:
            New values of the same shape and kind.
        """
        return self.action.apply(action, inverse=True, pad_dims=self.pad_dims)

    def absolute_action(self, action: Any, state: Any) -> Any:
        """Undoes both the normalization and the deltas, if the statistics are of deltas.

        Args:
            action: A model's chunks [..., slots, A].
            state: The raw state [..., S] in each chunk's last observed slot.

        Returns:
            Actions [..., slots, A] as the robot takes them.
        """
        result = self.unnormalize_action(action)
        if self.chunking and self.chunking.delta:
            if isinstance(result, np.ndarray):
                state = np.asarray(state)
            else:
                state = sys.modules["torch"].as_tensor(state).to(result)
            delta = list(self.chunking.delta)
            result[..., delta] += state[..., None, :][..., delta]
        return result

    def _apply_to_obs(self, obs: Any, inverse: bool) -> Any:
        if not isinstance(obs, Mapping):
            return self.obs.apply(obs, inverse, self.pad_dims)
        if self.obs_shapes is None:
            raise UsageError(
                "this normalizer does not know the observation's fields, so it cannot take a dict.",
                "Pass the joined vector, or give obs_shapes to from_state_dict.",
            )
        result, start = dict(obs), 0
        for key, shape in self.obs_shapes.items():
            if key not in obs:
                remedy = f"It needs: {', '.join(self.obs_shapes)}."
                raise UsageError(f"the observation lacks '{key}'.", remedy)
            value = obs[key] if hasattr(obs[key], "reshape") else np.asarray(obs[key])
            stop = start + int(np.prod(shape))
            flat = value.reshape(*value.shape[: value.ndim - len(shape)], -1)
            result[key] = self.obs[start:stop].apply(flat, inverse).reshape(value.shape)
            start = stop
        return result

    def state_dict(self) -> dict[str, Any]:
        """The normalizer as plain values, for a checkpoint or for JSON.

        Returns:
            The lists `obs_min`, `obs_max`, `act_min` and `act_max`, and `eps`. A side that is not scaled by
            a range has `_center` and `_scale` instead. `chunking` is there if actions were fitted as chunks.
        """
        state: dict[str, Any] = {}
        for side, scaling in (("obs", self.obs), ("act", self.action)):
            names = ("center", "scale") if scaling.bounds is None else ("min", "max")
            arrays = scaling.bounds or (scaling.center, scaling.scale)
            state |= {f"{side}_{name}": json_numbers(a) for name, a in zip(names, arrays, strict=True)}
        state["eps"] = self.eps
        if self.chunking:
            state["chunking"] = msgspec.to_builtins(self.chunking)
        return state

    @classmethod
    def from_state_dict(
        cls, state: Mapping[str, Any], obs_shapes: Mapping[str, tuple[int, ...]] | None = None
    ) -> "Normalizer":
        """The inverse of `state_dict`.

        Args:
            state: Its result. The values may be lists, arrays or tensors.
            obs_shapes: Each observation's shape, in the order in which they are joined. It is needed only
                to normalize observations that come as a dict.

        Returns:
            A normalizer with the same mapping.
        """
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
