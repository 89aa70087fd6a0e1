"""What a normalizer does to values."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

from epistore.prep.frameworks import as_numbers, framework_of
from epistore.prep.scaling import EPS, Scaling
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import UsageError
from epistore.schemas.windows import whole_number


class Mapper:
    """Scales, pads and undoes deltas. `Normalizer` adds the ways to make one and to keep it."""

    chunking: ActionChunks | None = None  # what the action's statistics are of, if of chunks
    pad_dims: int | tuple[int, int] | None = None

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
        if self.obs_shapes is not None:
            width = sum(math.prod(shape) for shape in self.obs_shapes.values())
            if width != len(obs):
                cause = f"obs_shapes has {width} dimensions in all, but the observation has {len(obs)}."
                raise UsageError(cause, "Give the shape of each field that it was fitted on.")

    @property
    def obs_keys(self) -> list[str] | None:
        """The observation's fields in the order in which they are joined, or None if they are not known."""
        return None if self.obs_shapes is None else list(self.obs_shapes)

    def padded(self, pad_dims: int | tuple[int, int] | None) -> Self:
        """The same mapping for a model whose vectors are filled up with zeros after normalizing.

        Args:
            pad_dims: The width of the model's observations and actions, or a pair with one for each. None
                is no padding.

        Returns:
            A normalizer that pads what it normalizes, and takes the padding off what it unnormalizes.
        """
        if pad_dims is not None:
            pad_dims = self._checked_padding(pad_dims)
        if pad_dims == self.pad_dims:
            return self
        result = copy.copy(self)
        result.pad_dims = pad_dims
        return result

    def _checked_padding(self, pad_dims: int | tuple[int, int]) -> int | tuple[int, int]:
        is_pair = isinstance(pad_dims, tuple | list) and len(pad_dims) == 2
        pair: Any = pad_dims if is_pair else (pad_dims, pad_dims)
        obs, action = (whole_number("pad_dims", width, 0) for width in pair)
        if obs < len(self.obs) or action < len(self.action):
            raise UsageError(
                f"pad_dims is {pad_dims}, but the observation has {len(self.obs)} dimensions "
                f"and the action {len(self.action)}.",
                f"Pass pad_dims={max(len(self.obs), len(self.action))} or more.",
            )
        return obs if obs == action else (obs, action)

    @property
    def model_dims(self) -> tuple[int, int]:
        """The widths of the model's observations and of its actions, with any padding."""
        if self.pad_dims is None:
            return len(self.obs), len(self.action)
        return self.pad_dims if isinstance(self.pad_dims, tuple) else (self.pad_dims, self.pad_dims)

    def normalize_obs(self, obs: Any) -> Any:
        """Maps observations to the model's scale.

        Args:
            obs: The joined vector [..., D], or a dict by name whose other entries pass through.

        Returns:
            New values of the same kind. The joined vector is filled up with zeros to `pad_dims`.
        """
        return self._apply_to_obs(obs, inverse=False)

    def unnormalize_obs(self, obs: Any) -> Any:
        """Maps observations from the model's scale back to their own units.

        Args:
            obs: The joined vector [..., D], or a dict by name whose other entries pass through.

        Returns:
            New values of the same kind, without any padding.
        """
        return self._apply_to_obs(obs, inverse=True)

    def normalize_action(self, action: Any) -> Any:
        """Maps actions to the model's scale.

        Args:
            action: An array or tensor [..., A].

        Returns:
            New values of the same kind, filled up with zeros to `pad_dims`.
        """
        return self.action.apply(action, model_width=self.model_dims[1])

    def unnormalize_action(self, action: Any) -> Any:
        """Maps a model's actions back to their own units. Deltas stay deltas: see `absolute_action`.

        Args:
            action: An array or tensor [..., A], or [..., pad_dims].

        Returns:
            New values of the same kind, without any padding.
        """
        return self.action.apply(action, inverse=True, model_width=self.model_dims[1])

    def absolute_action(self, action: Any, state: Any) -> Any:
        """Undoes both the normalization and the deltas, if the statistics are of deltas.

        Args:
            action: A model's chunks [..., slots, A], or [..., slots, pad_dims].
            state: The raw state [..., S] in each chunk's last observed slot.

        Returns:
            Actions [..., slots, A] as the robot takes them.
        """
        result = self.unnormalize_action(action)
        if not self.chunking or not self.chunking.delta:
            return result
        delta, state = list(self.chunking.delta), as_numbers(state, "the state")
        if result.ndim < 2 or state.ndim < 1 or state.shape[-1] <= delta[-1] or not _pairs_up(result, state):
            raise UsageError(
                f"the actions have shape {tuple(result.shape)}, and the state {tuple(state.shape)}.",
                f"Pass chunks [..., slots, A], and one state [..., S] for each chunk, which is "
                f"{', '.join(self.chunking.state_keys)} as recorded.",
            )
        framework = framework_of(result)
        return framework.add_at(result, delta, framework.working(state, result)[..., None, delta])

    def _apply_to_obs(self, obs: Any, inverse: bool) -> Any:
        if not isinstance(obs, Mapping):
            return self.obs.apply(obs, inverse, self.model_dims[0])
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
            value, width = as_numbers(obs[key], f"the observation '{key}'"), math.prod(shape)
            split = max(0, value.ndim - len(shape))
            leading, own = tuple(value.shape[:split]), tuple(value.shape[split:])
            if math.prod(own) != width:
                cause = f"the observation '{key}' has shape {tuple(value.shape)}."
                raise UsageError(cause, f"Its last axes must be {shape}, as they were recorded.")
            flat, stop = value.reshape((*leading, width)), start + width
            result[key] = self.obs[start:stop].apply(flat, inverse).reshape(value.shape)
            start = stop
        return result


def _pairs_up(chunks: Any, state: Any) -> bool:
    """Whether the states [..., S] broadcast to one for each of the chunks [..., slots, A]."""
    sizes = zip(reversed(state.shape[:-1]), reversed(chunks.shape[:-2]), strict=False)
    return state.ndim < chunks.ndim and all(own in (1, wanted) for own, wanted in sizes)
