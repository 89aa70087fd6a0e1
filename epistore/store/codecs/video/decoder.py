"""Decoding packets with no container, by decoders that each thread keeps.

None of them starts a thread of its own, so a forked process can go on using them.
"""

import threading
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from epistore.prep.frames.video_frames import Orientation, colour_settings
from epistore.schemas.errors import StoreError, missing_extra
from epistore.schemas.fields import Array
from epistore.schemas.packets import Packet, Stream

_MOST_STREAMS = 8  # for which a thread keeps a decoder. Cameras that were encoded alike are one stream.
_DECODER_NAMES = {"av1": "libdav1d"}  # FFmpeg's own needs a graphics card
_EXACT_ROUNDING = 0x10 | 0x2000 | 0x40000  # the scaler's POINT, FULL_CHR_H_INT and ACCURATE_RND


class Decoder:
    """For runs of one stream's packets that each begin with a keyframe."""

    def __init__(self, stream: Stream) -> None:
        self._av = av = library()
        self._orientation = Orientation(*stream.orientation)
        self._context = context = av.CodecContext.create(_DECODER_NAMES.get(stream.codec, stream.codec), "r")
        if context.type != "video":
            raise ValueError(f"{stream.codec} is no format of video")
        context.extradata, context.thread_count = stream.extradata or None, 1
        context.colorspace, context.color_range = stream.colorspace, stream.color_range
        if stream.codec == "av1":
            context.options = {"max_frame_delay": "1"}
        self._convert = _converter(av)
        self._to_planes = _converter(av, interpolation=_EXACT_ROUNDING) if stream.exact_colours else None

    def decode(
        self,
        packets: Sequence[Packet],
        wanted: Container[int],
        take: Callable[[int, Array], None],
        grey: bool,
    ) -> None:
        """Gives `take` each `wanted` place in `packets` with its pixels, or raises ValueError.

        Each frame is gone before the next is made. With two at a time, the allocator would hand their memory
        back to the system and fault it in again, which takes a tenth of the time.
        """
        try:
            self._context.flush_buffers()
            for frame in self._decoded(packets):
                if frame.pts in wanted:
                    take(frame.pts, self.pixels(frame, grey))
        except self._av.FFmpegError as error:
            raise ValueError(error.strerror) from None

    def _decoded(self, packets: Sequence[Packet]) -> Iterator[Any]:
        for place, stored in enumerate(packets):
            packet = self._av.Packet(len(stored.data))  # with the padding that decoders read
            packet.update(stored.data)
            packet.pts = place
            yield from self._context.decode(packet)
        yield from self._context.decode(None)

    def pixels(self, frame: Any, grey: bool) -> Array:
        if frame.is_corrupt:
            raise ValueError("a frame is corrupt")
        if self._to_planes is not None:  # the same values as in one step, in three quarters of the time
            frame = self._to_planes(frame, format="gbrp", **colour_settings(frame))
        settings = {"format": "gray"} if grey else {"format": "rgb24", **colour_settings(frame)}
        pixels = self._convert(frame, **settings).to_ndarray()
        return self._orientation.apply(np.asarray(pixels))


def _converter(av: Any, **settings: int) -> Callable[..., Any]:
    """It keeps its tables from one frame to the next, as long as the formats stay the same."""
    reformat = av.video.reformatter.VideoReformatter().reformat
    # Only the later versions of PyAV have this argument, and without it they start threads.
    if "threads" in (reformat.__doc__ or ""):
        settings["threads"] = 1
    return partial(reformat, **settings)


class _Kept(threading.local):
    def __init__(self) -> None:
        self.decoder = lru_cache(_MOST_STREAMS)(Decoder)


_kept = _Kept()


def decoder_of(stream: Stream) -> Decoder:
    """The calling thread's own."""
    return _kept.decoder(stream)


def library() -> Any:
    try:
        import av
    except ImportError:
        raise StoreError("the store holds video.", missing_extra("av", "video")) from None
    return av
