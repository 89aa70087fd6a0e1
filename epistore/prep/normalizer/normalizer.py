"""Making a normalizer, and keeping it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import msgspec

from epistore.prep.normalizer import files
from epistore.prep.normalizer.fitting import Normalize, choose_modes, measure_arrays
from epistore.prep.normalizer.mapper import Mapper
from epistore.prep.observations import find_fields
from epistore.prep.scaling import EPS, Scaling
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.fields import Field, short_name
from epistore.schemas.robot import Channel, Robot
from epistore.schemas.stats import Stats


class Normalizer(Mapper):
    """Maps observations and actions to the model's scale and back, in training and on a robot alike.

    It takes NumPy, torch or JAX arrays, also under `jax.jit`, and keeps their float dtype and device. A
    constant dimension maps to 0, and back to its constant. Get one from `dataset.normalizer`, `load`,
    `from_arrays` or `from_state_dict`.

    Attributes:
        robot: The column names, modes, frame rate and camera sizes of the data that it was fitted on.
        chunking: The windows and deltas of the action's statistics, or None for plain actions.
        pad_dims: The width to which the model's vectors are padded, or None. It is a pair where
            observations and actions differ in that, as they may in a mixture.

    Example:
        >>> normalizer = Normalizer.from_arrays(obs=[[0], [10]], actions=[[-2], [2]])
        >>> normalizer.normalize_obs([7.5]).tolist(), normalizer.unnormalize_action([0.5]).tolist()
        ([0.5], [1.0])
    """

    robot = Robot()
    episodes_digest: str | None = None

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
        modes = choose_modes(fields, observed, normalize)
        scalings = {name: Scaling.fit(fields[name], stats, mode) for name, mode in modes.items()}
        channels = {name: Channel(fields[name].columns, mode) for name, mode in modes.items()}
        obs = Scaling.join([scalings[field.name] for field in observed])
        action = scalings.get("action", Scaling.join([]))
        fitted = cls(obs, action, {short_name(field.name): field.shape for field in observed})
        fitted.chunking = stats.chunking
        fitted.robot = Robot({short_name(f.name): channels[f.name] for f in observed}, channels.get("action"))
        return fitted

    @classmethod
    def from_arrays(cls, obs: Any, actions: Any, normalize: Normalize = "minmax") -> "Normalizer":
        """Fits a normalizer on values in memory.

        Args:
            obs: An array or tensor [..., D]; or a dict of them by name, each [steps, ...], in the order in
                which they are joined. One with a single axis has one value for each step.
            actions: An array or tensor [..., A].
            normalize: "minmax", "zscore", "quantile" or None; or a dict of those, as in `fit`.

        Returns:
            A normalizer for each dimension of the two.
        """
        fields, stats = measure_arrays(obs, actions)
        fitted = cls.fit(fields, stats, [name for name in fields if name != "action"], normalize)
        if not isinstance(obs, Mapping):
            fitted.obs_shapes = None  # so that it fits any dataset of its widths
        return fitted

    def save(self, path: str | PathLike[str]) -> None:
        """Writes all that a robot needs as one JSON file, which `load` reads.

        Args:
            path: The file. One that is there already is replaced in one step.
        """
        saved = files.Saved(
            state=self.state_dict(),
            obs_keys=self.obs_keys,
            obs_shapes=list((self.obs_shapes or {}).values()),
            pad_dims=self.pad_dims,
            robot=self.robot,
            episodes_digest=self.episodes_digest,
        )
        files.write(saved, path)

    @classmethod
    def load(
        cls,
        file: str | PathLike[str] | Mapping[str, Any],
        normalize: Normalize = "minmax",
        obs_keys: Sequence[str] | None = None,
    ) -> "Normalizer":
        """Reads what `save` or `epistore fit-norm` wrote.

        Args:
            file: The path of a saved normalizer, a native or a `--for minmax` file; or its parsed content.
            normalize: "minmax", "zscore", "quantile" or None; or a dict of those by field, in which "obs"
                stands for every observation. For a native file only.
            obs_keys: The observations to join, in place of those that a native file names.

        Returns:
            A normalizer, which needs neither the store nor torch.
        """
        with files.reading(file) as document:
            if files.is_saved(document):
                return cls._restored(files.parse_saved(document, normalize, obs_keys))
            if "fields" not in document:
                return cls.from_state_dict(document)
            fields, stats = files.parse_native(document)
            keys = document["obs_keys"] if obs_keys is None else obs_keys
        normalizer = cls.fit(fields, stats, keys, normalize)
        normalizer.episodes_digest = document.get("episodes_digest")
        return normalizer

    @classmethod
    def _restored(cls, saved: files.Saved) -> "Normalizer":
        loaded = cls.from_state_dict(saved.state, saved.shapes_by_key).padded(saved.pad_dims)
        loaded.robot, loaded.episodes_digest = saved.robot, saved.episodes_digest
        return loaded

    def state_dict(self) -> dict[str, Any]:
        """The normalizer as plain values, for a checkpoint or for JSON.

        Returns:
            The lists `obs_min`, `obs_max`, `act_min` and `act_max`, and `eps`. A side that is not scaled by
            a range has `_center` and `_scale` instead. `chunking` is there if actions were fitted as chunks.
        """
        state = files.side_state("obs", self.obs) | files.side_state("act", self.action) | {"eps": self.eps}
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
        with files.parsing_state():
            eps = float(state.get("eps", EPS))
            obs, action = files.parse_side(state, "obs", eps), files.parse_side(state, "act", eps)
            loaded = cls(obs, action, obs_shapes, eps)
            loaded.chunking = msgspec.convert(state.get("chunking"), ActionChunks | None)
        return loaded

    def __repr__(self) -> str:
        sizes = f"obs_dim={len(self.obs)}, act_dim={len(self.action)}"
        padding = f", pad_dims={self.pad_dims}" if self.pad_dims else ""
        return f"Normalizer({sizes}, obs_keys={self.obs_keys}{padding})"
