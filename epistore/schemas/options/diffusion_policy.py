"""The options of Diffusion Policy's replay buffers."""

from epistore.schemas.options.base import Options, option


class ReplayBufferOptions(Options):
    title = "Cameras"

    float_images: bool = option(False, "Keep a replay buffer's float images as floats.")
