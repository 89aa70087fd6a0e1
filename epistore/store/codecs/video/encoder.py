"""Encoding frames as H.264 that is quick to decode."""

from fractions import Fraction
from typing import Any

from epistore.prep.images import channels_first, is_picture
from epistore.schemas.errors import UsageError, missing_extra
from epistore.schemas.fields import Array, Field

DEFAULT_CRF = 20
DEFAULT_KEYFRAMES = 4  # two thirds of the size that 2 gives, and about as quick for a window of two frames

_RATE = 30  # x264 spends its bits by the frame rate, so a fixed one makes a CRF mean the same for all data
_SUBSAMPLED_SIDE = 128
_LARGEST_SIDE = 8192
_BT601, _LIMITED_RANGE, _FULL_RANGE = 6, 1, 2  # as FFmpeg numbers a stream's tags


def can_encode(field: Field) -> bool:
    """Whether a field holds pictures that H.264 may blend. Depths and masks are not such."""
    if not is_picture(field) or channels_first(field):
        return False
    return field.shape[2:] in ((), (1,), (3,)) and max(field.shape[:2]) <= _LARGEST_SIDE


class Encoder:
    """One stream, which begins with a keyframe. Each frame becomes one packet at once, in their order.

    Attributes:
        context: PyAV's open codec context, which has the stream's size, tags and extradata.
    """

    def __init__(self, shape: tuple[int, ...], crf: int, keyframes: int) -> None:
        self._av = av = _library()
        self._is_grey = shape[2:] != (3,)
        self._convert = av.video.reformatter.VideoReformatter().reformat
        self._frames = 0
        self.context = context = av.CodecContext.create("libx264", "w")
        context.height, context.width = shape[:2]
        context.pix_fmt = "gray" if self._is_grey else _colour_format(*shape[:2])
        context.colorspace = _BT601
        context.color_range = _FULL_RANGE if self._is_grey else _LIMITED_RANGE
        context.framerate, context.time_base = Fraction(_RATE), Fraction(1, _RATE)
        context.thread_count = 1  # tasks run side by side, and the bytes must not depend on the cores
        context.options = {
            "crf": str(crf),
            "g": str(keyframes),
            "preset": "veryfast",
            "tune": "fastdecode,zerolatency",
            "sc_threshold": "0",
            "flags": "+global_header",
        }
        context.open()

    def encode(self, pixels: Array) -> Any:
        """PyAV's packet of the next frame."""
        frame = self._frame(pixels)
        frame.pts = self._frames
        self._frames += 1
        (packet,) = self.context.encode(frame)
        return packet

    def _frame(self, pixels: Array) -> Any:
        if self._is_grey:
            return self._av.VideoFrame.from_ndarray(pixels.reshape(pixels.shape[:2]), "gray")
        return self._convert(
            self._av.VideoFrame.from_ndarray(pixels, "rgb24"),
            format=self.context.pix_fmt,
            dst_colorspace="ITU601",
            src_color_range="JPEG",
            dst_color_range="MPEG",
        )


def _colour_format(height: int, width: int) -> str:
    """Colour at half the resolution needs even sides, and blurs small frames too much."""
    can_halve = height % 2 == 0 and width % 2 == 0 and min(height, width) >= _SUBSAMPLED_SIDE
    return "yuv420p" if can_halve else "yuv444p"


def _library() -> Any:
    try:
        import av
    except ImportError:
        raise UsageError("--images video encodes frames.", missing_extra("av", "video")) from None
    return av
