"""What a robot must match to run a model that was trained on a store."""

import contextlib
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from epistore.schemas.fields import Field, short_name

_RATE_KEYS = ("fps", "frame_rate", "control_freq")


class Channel(msgspec.Struct, frozen=True):
    """One observation, or the action.

    Attributes:
        columns: A name for each dimension, if the source has them.
        mode: "minmax", "zscore", "quantile", or None where it is left as it is.
    """

    columns: tuple[str, ...] | None
    mode: str | None


class Robot(msgspec.Struct, frozen=True):
    """The recordings that a normalizer was fitted on. What is not known is None, or empty.

    Attributes:
        obs: Each observation, by key.
        action: The action.
        fps: Steps in a second.
        cameras: The shape of a frame as the store has it, by key.
    """

    obs: dict[str, Channel] = {}
    action: Channel | None = None
    fps: float | None = None
    cameras: dict[str, tuple[int, ...]] = {}

    @property
    def modes(self) -> list[str | None]:
        """The distinct modes in use."""
        channels = [*self.obs.values(), self.action]
        return list(dict.fromkeys(channel.mode for channel in channels if channel))

    def with_sensors(self, fps: float | None, cameras: Iterable[Field]) -> "Robot":
        shapes = {short_name(camera.name): camera.shape for camera in cameras}
        return msgspec.structs.replace(self, fps=fps, cameras=shapes)


def stated_rate(values: Mapping[str, Any]) -> float | None:
    """The steps in a second that a file's metadata or an episode's attributes give, if any."""
    stated = [values.get(key) for key in _RATE_KEYS]
    with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
        stated.append(json.loads(values["env_args"])["env_kwargs"]["control_freq"])  # robomimic
    for value in stated:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if 0 < (rate := float(value)) < math.inf:  # type: ignore[arg-type]
                return rate
    return None


def with_rate(values: Mapping[str, Any], rate: float) -> dict[str, Any]:
    """Metadata or attributes that state another rate. A simulator's `env_args` stay as they were recorded."""
    return {**values, "fps": rate, **{key: rate for key in _RATE_KEYS if key in values}}
