"""Which packets each frame of a video needs, and whether they are few enough to be kept as they are."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from epistore.prep.frames.video_frames import Orientation
from epistore.schemas.fields import Ints
from epistore.schemas.packets import Stream

LONGEST_KEYFRAME_INTERVAL = 16

# By PyAV's decoder. These formats are specified to the bit, so that any decoder gives the same frames.
_CODECS = {"h264": "h264", "hevc": "hevc", "vp9": "vp9", "libdav1d": "av1", "libaom-av1": "av1", "av1": "av1"}
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}  # the byte of the extradata that says how units are framed


class Header(NamedTuple):
    """What the container says of a packet. A hidden one is decoded and not shown, as before a cut."""

    time: int | None
    is_key: bool
    is_hidden: bool
    changes_stream: bool

    @classmethod
    def of(cls, packet: Any, context: Any) -> "Header":
        changes = hasattr(packet, "has_sidedata") and packet.has_sidedata("new_extradata")  # not in PyAV 14
        if packet.is_keyframe and context.name in _LENGTH_SIZE_AT:
            changes = changes or _has_other_parameters(context.name, context.extradata or b"", bytes(packet))
        return cls(packet.pts, packet.is_keyframe, packet.is_discard, changes)


def _has_other_parameters(codec: str, extradata: bytes, data: bytes) -> bool:
    """As where unlike videos were joined. A decoder would go on to use them for other frames of the store."""
    place = _LENGTH_SIZE_AT[codec]
    if len(extradata) <= place or extradata[0] != 1:
        return True
    for unit in _units(data, length_size=(extradata[place] & 3) + 1):
        is_parameter_set = unit[0] & 31 in (7, 8) if codec == "h264" else unit[0] >> 1 in (32, 33, 34)
        if is_parameter_set and unit.rstrip(b"\0") not in extradata:
            return True
    return False


def _units(data: bytes, length_size: int) -> Iterator[bytes]:
    """The NAL units of a packet, each of which follows its length."""
    start = length_size
    while start < len(data):
        length = int.from_bytes(data[start - length_size : start])
        if length:
            yield data[start : start + length]
        start += length + length_size


class PacketOrder(NamedTuple):
    """Packets are numbered as the file has them, which with B-frames is not as they are shown."""

    stream: Stream
    times: Ints  # of each packet
    shown: Ints  # the rank of each packet's time
    keys: Ints  # for each frame, the packet from which it is decoded
    owns: Ints  # and its own

    def place_of(self, time: int | None) -> int | None:
        places = np.flatnonzero(self.times == time)
        return int(places[0]) if len(places) else None


def stream_of(context: Any, frame: Any, orientation: Orientation) -> Stream | None:
    """From a decoder and its first frame, which has the colours that either container or packets name."""
    if context.name not in _CODECS:
        return None
    return Stream(
        codec=_CODECS[context.name],
        extradata=bytes(context.extradata or b""),
        height=frame.height,
        width=frame.width,
        pixel_format=frame.format.name,
        colorspace=int(frame.colorspace),
        color_range=int(frame.color_range),
        orientation=(orientation.transposes, orientation.flips_rows, orientation.flips_columns),
    )


def packet_order(stream: Stream, headers: Sequence[Header]) -> PacketOrder | None:
    """None for a video that has to be encoded again."""
    has_own_times = len({header.time for header in headers} - {None}) == len(headers)
    if not has_own_times or any(header.changes_stream for header in headers):
        return None
    times, is_key, is_hidden, _ = np.array(headers, np.int64).T
    by_time = times.argsort()
    shown, owns = by_time.argsort(), by_time[is_hidden[by_time] == 0]
    # A frame that follows a keyframe in the file but is shown before it needs the keyframe before that one.
    keyframes = by_time[is_key[by_time] == 1]
    latest = shown[keyframes].searchsorted(shown[owns], "right") - 1
    if not len(owns) or latest.min() < 0:
        return None
    keys = keyframes[latest]
    if (keys > owns).any() or (shown[owns] - shown[keys]).max() >= LONGEST_KEYFRAME_INTERVAL:
        return None
    return PacketOrder(stream, times.copy(), shown, keys, owns)
