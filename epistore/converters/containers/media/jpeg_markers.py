"""What a JPEG's markers tell of it, in a fiftieth of the time that decoding takes."""

from typing import NamedTuple

import numpy as np

END = b"\xff\xd9"
_START_OF_SCAN = 0xDA
_HOLE = bytes(64)
# A JFIF segment, then each table in a segment of its own: for colour, and for grey.
_LIBJPEG_SEGMENTS = (bytes.fromhex("e0 db db c0 c4 c4 c4 c4 da"), bytes.fromhex("e0 db c0 c4 c4 da"))


class Header(NamedTuple):
    """All bytes before the first scan, and the kind of each segment among them."""

    data: bytes
    segments: bytes

    @property
    def is_by_libjpeg(self) -> bool:
        """Whether it is laid out as OpenCV and Pillow write it. The encoder in a camera has other habits."""
        return self.segments in _LIBJPEG_SEGMENTS


def header_of(data: bytes) -> Header | None:
    segments, place = bytearray(), 2
    while place + 4 <= len(data) and data[place] == 0xFF:
        segments.append(data[place + 1])
        place += 2 + (data[place + 2] << 8 | data[place + 3])
        if segments[-1] == _START_OF_SCAN:
            return Header(data[:place], bytes(segments))
    return None


def is_whole(data: bytes, header: Header) -> bool:
    """Whether one scan runs from the header to the end, with no marker and no hole of zeros.

    This does not notice changed bits. A sound file may fail it.
    """
    start = len(header.data)
    if start >= len(data) - len(END) or not data.endswith(END):
        return False
    scan = np.frombuffer(data, np.uint8)[start:-1]
    has_marker = ((scan[:-1] == 0xFF) & (scan[1:] != 0)).any()
    return not has_marker and data.find(_HOLE, start) < 0
