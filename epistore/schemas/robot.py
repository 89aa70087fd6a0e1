"""What a robot must match to run a model that was trained on a store."""

import msgspec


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
