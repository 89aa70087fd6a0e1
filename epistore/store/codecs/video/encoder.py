"""Encoding frames as H.264 that is quick to decode."""

from fractions import Fraction
from typing import Any

import numpy as np

from epistore.prep.frames.images import channels_first, is_picture
from epistore.schemas.errors import UsageError, missing_extra
from epistore.schemas.fields import Array, Field
from epistore.schemas.packets import CodedFrame, Packet, Stream
from epistore.store.codecs.video.decoder import Decoder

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
    """One stream, whose frames count from `first`. Each frame becomes one packet at once, in their order."""

    def __init__(self, shape: tuple[int, ...], crf: int, keyframes: int, first: int = 0) -> None:
        self._av = av = _library()
        self._is_grey = shape[2:] != (3,)
        self._convert = av.video.reformatter.VideoReformatter().reformat
        self._next = first
        self._group: tuple[Packet, ...] = ()  # since the last keyframe
        self._context = context = av.CodecContext.create("libx264", "w")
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
        form = context.height, context.width, context.pix_fmt, context.colorspace, context.color_range
        is_halved = context.pix_fmt == "yuv420p"  # only there does the usual rounding darken the frames
        self.stream = Stream("h264", bytes(context.extradata), *form, exact_colours=is_halved)

    def encode(self, pixels: Array) -> CodedFrame:
        frame = self._frame(pixels)
        frame.pts = self._next
        (made,) = self._context.encode(frame)
        packet = Packet.of(bytes(made), self._next)
        self._group = (packet,) if made.is_keyframe else (*self._group, packet)
        self._next += 1
        return CodedFrame(self.stream, self._group)

    def round_trip(self, frames: Array) -> Array:
        """Frames as they would be read back."""
        decoder = self._av.CodecContext.create("h264", "r")
        decoder.extradata, decoder.thread_count = self.stream.extradata, 1
        pixels_of = Decoder(self.stream).pixels
        result = np.empty_like(frames)
        for pixels, target in zip(frames, result, strict=True):
            data = self.encode(pixels).packets[-1].data
            packet = self._av.Packet(len(data))  # with the padding that decoders read
            packet.update(data)
            (frame,) = decoder.decode(packet)
            target[...] = pixels_of(frame, self._is_grey).reshape(target.shape)
        return result

    def _frame(self, pixels: Array) -> Any:
        pixels = np.ascontiguousarray(pixels)
        if self._is_grey:
            return self._av.VideoFrame.from_ndarray(pixels.reshape(pixels.shape[:2]), "gray")
        return self._convert(
            self._av.VideoFrame.from_ndarray(pixels, "rgb24"),
            format=self._context.pix_fmt,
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
