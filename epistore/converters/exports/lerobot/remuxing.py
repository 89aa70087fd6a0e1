"""Copying a camera's packets into MP4 files, where they make a video that LeRobot can read.

LeRobot finds a frame by its time at a constant rate, so an episode's frames must follow each other in the
file. Before its first there may be frames of no episode, which lead up to it from a keyframe.
"""

import io
import itertools
import struct
from collections.abc import Iterator
from typing import Any

from epistore.converters.containers.media import video
from epistore.converters.exports.lerobot.videos import VideoFiles
from epistore.schemas.fields import Field
from epistore.schemas.packets import CodedFrame, Packet, Stream
from epistore.schemas.source import Source

# HEVC is not among them: its keyframes are often of a kind that cannot follow another video's frames.
_FOUR_LETTERS = {"h264": b"H264", "av1": b"AV01"}
_IVF_HEADER = struct.Struct("<4s2H4s2H4I")
_BLOCK_ROWS = 256


def copyable_stream(source: Source, field: Field) -> Stream | None:
    """The first stream of a camera whose packets can all be copied, or None."""
    if field.coding != "packets":
        return None
    first = None
    for start, stop in map(source.episodes.span, range(len(source.episodes))):
        last = None
        for frame in _frames(source, field, start, stop):
            first = first or frame.stream
            if not _is_plain(frame, first) or (last is not None and not _can_follow(last, frame)):
                return None
            last = frame
    return first


def _is_plain(frame: CodedFrame, first: Stream) -> bool:
    """Whether it is upright, is decoded in the order of display, and is of the kind that `first` is."""
    stream = frame.stream
    return (
        stream.codec in _FOUR_LETTERS
        and (stream.codec, stream.pixel_format) == (first.codec, first.pixel_format)
        and bool(stream.extradata)
        and not any(stream.orientation)
        and all(earlier.shown < later.shown for earlier, later in itertools.pairwise(frame.packets))
    )


def _can_follow(last: CodedFrame, frame: CodedFrame) -> bool:
    """Whether its own packet is all that it needs after `last`."""
    return frame.stream == last.stream and frame.packets[:-1] in ((), last.packets)


def _frames(source: Source, field: Field, start: int, stop: int) -> Iterator[CodedFrame]:
    for first in range(start, stop, _BLOCK_ROWS):
        yield from source.read_packets(field.name, first, min(first + _BLOCK_ROWS, stop))


class PacketCopier:
    """Adds episodes of a camera that has a `copyable_stream`."""

    def __init__(self, files: VideoFiles, source: Source, field: Field) -> None:
        self._files, self._source, self._field = files, source, field
        self._last: CodedFrame | None = None
        self._track: Any = None

    def add(self, start: int, stop: int) -> None:
        """The rows of one episode."""
        for row, frame in enumerate(_frames(self._source, self._field, start, stop), start):
            if row == start:
                self._lead_up_to(frame)
            self._mux(frame.packets[-1], is_keyframe=len(frame.packets) == 1)
            self._last = frame

    def _lead_up_to(self, frame: CodedFrame) -> None:
        if self._last is None or self._last.stream != frame.stream or self._files.is_full:
            self._track, self._last = _add_track(self._files.start(), frame.stream), None
            self._track.time_base = 1 / self._files.rate
        if self._last is None or not _can_follow(self._last, frame):
            for place, packet in enumerate(frame.packets[:-1]):
                self._mux(packet, is_keyframe=place == 0)

    def _mux(self, own: Packet, is_keyframe: bool) -> None:
        packet = video.library().Packet(len(own.data))
        packet.update(own.data)
        packet.stream, packet.is_keyframe = self._track, is_keyframe
        packet.time_base, packet.duration = 1 / self._files.rate, 1
        packet.pts = packet.dts = self._files.count_frame()
        self._files.mux(packet)


def _add_track(container: Any, stream: Stream) -> Any:
    """PyAV makes a track without an encoder only from another file's, so an empty IVF file stands in."""
    letters = _FOUR_LETTERS[stream.codec]
    header = _IVF_HEADER.pack(b"DKIF", 0, _IVF_HEADER.size, letters, stream.width, stream.height, 1, 1, 0, 0)
    with video.library().open(io.BytesIO(header), format="ivf") as empty:
        track = container.add_stream_from_template(empty.streams.video[0], opaque=True)
    context = track.codec_context
    context.extradata, context.pix_fmt = stream.extradata, stream.pixel_format
    context.height, context.width = stream.height, stream.width
    context.colorspace, context.color_range = stream.colorspace, stream.color_range
    return track
