"""Frames of video as they are encoded, which pass from a source to a store without being decoded."""

import zlib
from typing import NamedTuple, Self

import msgspec


class Stream(msgspec.Struct, frozen=True):
    """What a decoder must know besides the packets. Names and numbers are FFmpeg's.

    Attributes:
        codec: The format, such as `h264`, `hevc` or `av1`.
        extradata: Its parameter sets.
        height: Of a frame as it is decoded, before `orientation`.
        width: Likewise.
        pixel_format: Such as `yuv420p`.
        colorspace: The matrix, for packets that do not name one themselves. 2 is unknown.
        color_range: Likewise: 0 unknown, 1 limited, 2 full.
        orientation: Whether a decoded frame is transposed, then has its rows reversed, then its columns.
        exact_colours: Whether its frames are turned into RGB with exact rounding. FFmpeg's usual way
            rounds down, and is kept for a source's packets so that they give the source's frames.
    """

    codec: str
    extradata: bytes
    height: int
    width: int
    pixel_format: str
    colorspace: int = 2
    color_range: int = 0
    orientation: tuple[bool, bool, bool] = (False, False, False)
    exact_colours: bool = False


class Packet(NamedTuple):
    """One encoded frame. `shown` is its place among the frames of its video, in the order of display."""

    data: bytes
    shown: int
    checksum: int

    @classmethod
    def of(cls, data: bytes, shown: int) -> Self:
        return cls(data, shown, zlib.crc32(data))


class CodedFrame(NamedTuple):
    """All that one frame needs: the packets from a keyframe up to its own, in the order of decoding."""

    stream: Stream
    packets: tuple[Packet, ...]
