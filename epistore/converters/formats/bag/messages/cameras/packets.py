"""Video with one packet in each message, in the order of display."""

import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from epistore.converters.containers.media import video
from epistore.converters.containers.media.video_order import LONGEST_KEYFRAME_INTERVAL, stream_of
from epistore.converters.formats.bag.messages.cameras.frames import Bytes
from epistore.prep.frames.video_frames import Orientation, colour_settings
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array
from epistore.schemas.packets import CodedFrame, Packet, Stream

Fetch = Callable[[int], Bytes]

_START_CODE = re.compile(b"\0\0\1(?=.)", re.DOTALL)
_DECODERS = {"av1": "libdav1d"}  # FFmpeg's own needs a graphics card
# The types of NAL unit that are parameter sets, that are pictures, and at which decoding can begin.
_PARAMETERS = {"h264": (7, 8), "hevc": (32, 33, 34)}
_PICTURES = {"h264": range(1, 6), "hevc": range(32)}
_KEYS = {"h264": (5,), "hevc": range(16, 22)}
_REMEDY = "Leave the topic out, or record it again."


class Footage:
    """Where the keyframes are among a topic's packets, which are numbered from the first keyframe."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._parameters: dict[int, bytes] = {}  # the newest sets, by their type
        self._keys: list[int] = []
        self._extradata: list[bytes] = []  # for each keyframe
        self._streams: dict[bytes, Stream] = {}  # by extradata
        self._count = 0
        self._playing = _Playing()

    @property
    def stream(self) -> Stream:
        return self._streams[self._extradata[0]]

    @property
    def keeps_packets(self) -> bool:
        """Whether every frame is near enough to a keyframe to be read at random."""
        return bool(np.diff([*self._keys, self._count]).max() <= LONGEST_KEYFRAME_INTERVAL)

    def add(self, data: Bytes) -> bool:
        """Whether it is a frame that can be shown. Parameter sets may come in a message of their own."""
        is_key = self._is_key(data)
        if is_key is None or not (is_key or self._keys):
            return False
        if is_key:
            extradata = b"".join(self._parameters[kind] for kind in sorted(self._parameters))
            if extradata not in self._streams:
                self._streams[extradata] = self._probed(extradata, data)
            self._keys.append(self._count)
            self._extradata.append(extradata)
        self._count += 1
        return True

    def _is_key(self, data: Bytes) -> bool | None:
        """None if there is no picture in it, or none of use without the parameter sets."""
        if self._codec == "vp9":
            return _is_vp9_key(data[0])
        if self._codec == "av1":
            return _is_av1_key(data)
        found: dict[int, bytes] = {}
        for kind, start in self._units(data):
            if kind in _PARAMETERS[self._codec]:
                following = _START_CODE.search(data, start)
                unit = bytes(data[start : following.start() if following else None]).rstrip(b"\0")
                found[kind] = found.get(kind, b"") + b"\0\0\0\1" + unit
            elif kind in _PICTURES[self._codec]:
                self._parameters |= found
                is_ready = len(self._parameters) == len(_PARAMETERS[self._codec])
                return kind in _KEYS[self._codec] if is_ready else None
        self._parameters |= found
        return None

    def _units(self, data: Bytes) -> Iterator[tuple[int, int]]:
        """The type and the start of each NAL unit of Annex B."""
        for code in _START_CODE.finditer(data):
            first = data[code.end()]
            yield (first & 31 if self._codec == "h264" else first >> 1 & 63), code.end()

    def _probed(self, extradata: bytes, data: Bytes) -> Stream:
        context = _decoder(self._codec, extradata)
        frames = _decode(context, data, 0) + _decode(context, None, 0)
        stream = stream_of(context, frames[0], Orientation()) if frames else None
        if stream is None:
            raise DataError("a keyframe of the video cannot be decoded.", _REMEDY)
        if self._keys and (stream.height, stream.width) != (self.stream.height, self.stream.width):
            raise _resized(stream.height, stream.width)
        return stream

    def coded(self, numbers: Sequence[int], fetch: Fetch) -> list[CodedFrame]:
        packets: dict[int, Packet] = {}
        frames = []
        for number in numbers:
            group = bisect_right(self._keys, number) - 1
            needed = range(self._keys[group], number + 1)
            packets |= {own: Packet.of(bytes(fetch(own)), own) for own in needed if own not in packets}
            stream = self._streams[self._extradata[group]]
            frames.append(CodedFrame(stream, tuple(packets[own] for own in needed)))
        return frames

    def decode(self, number: int, fetch: Fetch, out: Array) -> None:
        frame = self.decoded(number, fetch)
        out[...] = frame.reformat(format="rgb24", **colour_settings(frame)).to_ndarray()

    def decoded(self, number: int, fetch: Fetch) -> Any:
        """Goes on from the last frame where it can, since the keyframe may be far back."""
        group, playing = bisect_right(self._keys, number) - 1, self._playing
        if playing.group != group or playing.shown > number:
            playing.group, playing.shown = group, self._keys[group] - 1
            end = self._keys[group + 1] if group + 1 < len(self._keys) else self._count
            playing.frames = self._play(group, end, playing)
        playing.fetch = fetch
        try:
            while playing.shown < number:
                playing.frame, playing.shown = next(playing.frames, None), playing.shown + 1
                _check_frame(playing.frame, playing.shown)
        except BaseException:
            playing.group = -1
            raise
        frame = playing.frame
        if (frame.height, frame.width) != (self.stream.height, self.stream.width):
            raise _resized(frame.height, frame.width)
        return frame

    def _play(self, group: int, end: int, playing: "_Playing") -> Iterator[Any]:
        context = _decoder(self._codec, self._extradata[group])
        for number in range(self._keys[group], end):
            yield from _decode(context, playing.fetch(number), number)
        yield from _decode(context, None, end)


class _Playing(threading.local):
    """Each thread's decoder, in the middle of the frames that follow one keyframe. Pickles as new."""

    fetch: Fetch
    frames: Iterator[Any]
    frame: Any = None
    group = shown = -1

    def __reduce__(self) -> tuple[Any, ...]:
        return _Playing, ()


def _decoder(codec: str, extradata: bytes) -> Any:
    context = video.library().CodecContext.create(_DECODERS.get(codec, codec), "r")
    context.extradata, context.thread_count = extradata or None, 1
    return context


def _decode(context: Any, data: Bytes | None, number: int) -> list[Any]:
    """None ends the stream."""
    av, packet = video.library(), None
    if data is not None:
        packet = av.Packet(len(data))  # with the padding that decoders read
        packet.update(data)
        packet.pts = number
    try:
        return list(context.decode(packet))
    except av.FFmpegError as error:
        raise DataError(f"packet {number:,} of the video is damaged: {error.strerror}.", _REMEDY) from None


def _check_frame(frame: Any, number: int) -> None:
    if frame is None or frame.is_corrupt:
        raise DataError(f"frame {number:,} of the video is damaged.", _REMEDY)
    if frame.pts != number:
        cause = f"message {number:,} of the video is not the next frame: it has B-frames, or one is damaged."
        raise DataError(cause, "A message's time must be its frame's. Record the video without B-frames.")


def _resized(height: int, width: int) -> DataError:
    return DataError(
        f"the video changes its size to {width}×{height}.", "Give every frame of a camera one size."
    )


def _is_vp9_key(first: int) -> bool:
    """After the profile, one bit says that an old frame is shown, and one that this is no keyframe."""
    has_reserved_bit = first >> 4 & 3 == 3
    return not first & (0b0110 if has_reserved_bit else 0b1100)


def _is_av1_key(data: Bytes) -> bool:
    """A sequence header, then a frame whose first three bits say that it is new and a keyframe."""
    place, has_sequence = 0, False
    while place + 2 < len(data):
        header, size, shift = data[place], 0, 0
        place += 2 if header & 4 else 1
        while header & 2 and place < len(data):  # the size, seven bits to a byte
            size, shift, place = size | (data[place] & 127) << shift, shift + 7, place + 1
            if data[place - 1] < 128:
                break
        kind = header >> 3 & 15
        if kind in (3, 6):
            return has_sequence and place < len(data) and data[place] >> 5 == 0
        has_sequence, place = has_sequence or kind == 1, place + size
    return False
