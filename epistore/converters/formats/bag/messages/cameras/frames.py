"""What a camera's message holds: some bytes, and how they are laid out."""

import base64
from typing import Any, Literal, NamedTuple

import numpy as np

from epistore.converters.formats.bag.messages.access import member, required
from epistore.schemas.errors import DataError

Bytes = bytes | memoryview

_VIDEO_CODECS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "av1"}


class Layout(NamedTuple):
    """Only raw images tell their size here. The others have it in their bytes."""

    form: Literal["raw", "picture", "depth", "video"]
    encoding: str
    height: int = 0
    width: int = 0
    step: int = 0  # bytes from one row to the next
    is_big_endian: bool = False


class Frame(NamedTuple):
    layout: Layout
    data: Bytes


def frame_of(message: Any) -> Frame:
    """From an image or a packet of video, of ROS or of Foxglove. The bytes are not copied."""
    data = _bytes(required(message, "data"))
    if (encoding := member(message, "encoding")) is not None:
        height, width, step = (int(required(message, name)) for name in ("height", "width", "step"))
        is_big_endian = bool(member(message, "is_bigendian"))
        return Frame(Layout("raw", encoding.lower(), height, width, step, is_big_endian), data)
    described = required(message, "format").lower().strip()
    if described in _VIDEO_CODECS:
        return Frame(Layout("video", _VIDEO_CODECS[described]), data)
    return Frame(Layout("depth" if "compresseddepth" in described else "picture", described), data)


def _bytes(data: Any) -> Bytes:
    """JSON has them as base64, or as a list of numbers."""
    if isinstance(data, np.ndarray):
        return data.data
    try:
        return base64.b64decode(data) if isinstance(data, str) else bytes(data if len(data) else b"")
    except (ValueError, TypeError):
        raise DataError("the 'data' of an image is no bytes.", "Leave the topic out.") from None
