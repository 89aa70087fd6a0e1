"""From the bytes of a camera's message to its frame and stamp.

One image message of ROS differs from the last only in its stamp and its bytes, so most need no decoding.
"""

import functools
import re
import struct
from typing import NamedTuple

from epistore.converters.containers.bags.base import Channel
from epistore.converters.formats.bag.decoding import LITTLE_ENDIAN_CDR, ROS_ENCODINGS, decoder_of
from epistore.converters.formats.bag.messages.access import stamp_of
from epistore.converters.formats.bag.messages.cameras.frames import Frame, Layout, frame_of

_IMAGE_TYPE = re.compile(r"sensor_msgs/(msg/)?(Compressed)?Image")
_STAMP = struct.Struct("<4xII")  # after CDR's header, or the sequence number of ROS 1
_LENGTH = struct.Struct("<I")


class Stamped(NamedTuple):
    frame: Frame
    stamp: int | None


class _Pattern(NamedTuple):
    """What a message has between its stamp and the length of its image, and what that says."""

    middle: bytes
    layout: Layout


class FrameDecoder:
    """For the messages of one channel."""

    def __init__(self, channel: Channel, msg_dir: str | None) -> None:
        self._decode = decoder_of(channel, msg_dir)
        self._has_patterns = channel.encoding in ROS_ENCODINGS and bool(_IMAGE_TYPE.fullmatch(channel.type))
        is_cdr = channel.encoding == "cdr"
        self._start, self._paddings = LITTLE_ENDIAN_CDR if is_cdr else b"", range(4 if is_cdr else 1)
        self._pattern: _Pattern | None = None

    def __call__(self, data: memoryview) -> Stamped:
        if self._pattern is not None and (found := self._matched(self._pattern, data)):
            return found
        message = self._decode(data)
        decoded = Stamped(frame_of(message), stamp_of(message))
        if self._has_patterns:
            self._pattern = self._pattern_of(data, decoded)
        return decoded

    def _pattern_of(self, data: memoryview, decoded: Stamped) -> _Pattern | None:
        """One that gives what decoding gave."""
        for padding in self._paddings:
            stop = len(data) - padding - len(decoded.frame.data) - _LENGTH.size
            pattern = _Pattern(bytes(data[_STAMP.size : stop]), decoded.frame.layout)
            found = self._matched(pattern, data)
            if found and (found.stamp, bytes(found.frame.data)) == (decoded.stamp, bytes(decoded.frame.data)):
                return pattern
        return None

    def _matched(self, pattern: _Pattern, data: memoryview) -> Stamped | None:
        stop = _STAMP.size + len(pattern.middle)
        first = stop + _LENGTH.size
        if len(data) < first or data[: len(self._start)] != self._start:
            return None
        if data[_STAMP.size : stop].tobytes() != pattern.middle:
            return None
        (seconds, rest), (length,) = _STAMP.unpack_from(data), _LENGTH.unpack_from(data, stop)
        if len(data) - first - length not in self._paddings or seconds >= 2**31:  # which may be negative
            return None
        return Stamped(Frame(pattern.layout, data[first : first + length]), seconds * 10**9 + rest or None)


frame_decoder_of = functools.lru_cache(maxsize=256)(FrameDecoder)
