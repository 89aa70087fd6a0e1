"""Frames of a video by their index, decoded with PyAV.

A frame's index is its rank among the timestamps of the file's packets. So no rate is assumed and no float is
summed, and a frame that fails to appear is an error instead of a shift.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.containers.media.video_order import Header, PacketOrder, packet_order, stream_of
from epistore.prep.frames.video_frames import Orientation, colour_settings
from epistore.schemas.errors import DataError, UsageError, missing_extra
from epistore.schemas.fields import Array, Coding, Ints
from epistore.schemas.packets import Stream

SUFFIXES = (".mp4", ".mkv", ".webm", ".mov", ".avi", ".m4v")


class Probe(NamedTuple):
    """`times` are the frames' timestamps in order, in units of `tick` seconds. `keys` index the keyframes.

    The height and the width are those of a frame as it is shown, after `orientation`.
    There is an `order` if the packets can be kept as they are.
    """

    height: int
    width: int
    fps: float
    tick: float
    times: Ints
    keys: Ints
    seekable: bool
    orientation: Orientation
    order: PacketOrder | None = None

    @property
    def coding(self) -> Coding:
        return "video" if self.order is None else "packets"

    @property
    def frames(self) -> int:
        return len(self.times)


def library() -> Any:
    try:
        import av
    except ImportError:
        raise UsageError("there is video.", missing_extra("av", "video")) from None
    return av


@contextlib.contextmanager
def decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except library().FFmpegError as error:
        raise DataError(f"the video {path} cannot be decoded: {error.strerror}.", "Copy it again.") from None


def open_container(path: Path) -> Any:
    # A playlist that calls itself a video would have FFmpeg open whatever it names.
    av = library()
    options = {"format_whitelist": "mov,matroska,avi"}
    lenient = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    container = av.open(f"file:{path}", options=options, **lenient)
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise DataError(f"{path} has no video stream that can be decoded.", "Check the file.")
    container.streams.video[0].codec_context.thread_count = 1  # tasks run side by side
    return container


def probe(path: Path) -> Probe:
    """Reads every packet and decodes only the first frame."""
    status = path.stat()
    return _probe(path.absolute(), status.st_size, status.st_mtime_ns)


@functools.lru_cache(16)
def _probe(path: Path, *_: int) -> Probe:
    with decoding(path), open_container(path) as container:
        stream = container.streams.video[0]
        headers = [
            Header.of(packet, stream.codec_context) for packet in container.demux(stream) if packet.size
        ]
        packets = [(header.time, header.is_key) for header in headers if not header.is_hidden]
        # AVI has no timestamps of its own, only a frame's place.
        seekable = container.format.name != "avi" and len({t for t, _ in packets} - {None}) == len(packets)
        times = np.array([time for time, _ in packets] if seekable else range(len(packets)), np.int64)
        order = times.argsort()
        keys = np.flatnonzero(np.array([key for _, key in packets], bool)[order])
        fps, context = float(stream.average_rate or stream.guessed_rate or 0), stream.codec_context
        tick = float(stream.time_base) if seekable else 1 / (fps or 1)
        height, width = context.height, context.width
    orientation, coded = _first_frame(path)
    kept = packet_order(coded, headers) if coded and seekable else None
    if orientation.transposes:
        height, width = width, height
    return Probe(height, width, fps, tick, times[order], keys, seekable, orientation, kept)


def _first_frame(path: Path) -> tuple[Orientation, Stream | None]:
    """PyAV gives a stream's display matrix only with a decoded frame."""
    with decoding(path), open_container(path) as container:
        first = next(container.decode(video=0), None)
        if first is None:
            return Orientation(), None
        orientation = Orientation.of(first)
        if orientation is None:
            raise DataError(
                f"the video {path} is to be shown at an angle that is no multiple of 90 degrees.",
                "Encode it again with ffmpeg, which turns the pixels.",
            )
        return orientation, stream_of(container.streams.video[0].codec_context, first, orientation)


class VideoReader:
    """Keeps one video open, and goes on from the last frame unless a keyframe is nearer. Pickles as new."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._container: Any = None
        self._frames: Iterator[Any] = iter(())
        self._next = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return VideoReader, ()

    def read(
        self,
        path: Path,
        start: int,
        result: Array,
        prepare: Callable[[Array], Array] | None = None,
        form: str = "rgb24",
    ) -> Array:
        """Fills `result` with the frames from `start` on, in the pixel format `form`."""
        info = probe(path)
        try:
            with decoding(path):
                self._approach(path, info, start)
                while self._next < start + len(result):
                    frame = self._advance(path, info)
                    if self._next > start:
                        pixels = info.orientation.apply(self._pixels(frame, form))
                        if pixels.shape[:2] != (info.height, info.width):
                            cause = f"the video {path} changes its size at frame {self._next - 1:,}."
                            raise DataError(cause, "Encode it again at one size.")
                        result[self._next - 1 - start] = prepare(pixels) if prepare else pixels
        except BaseException:
            self.close()
            raise
        return result

    def read_at(
        self, path: Path, frames: Ints, result: Array, prepare: Callable[[Array], Array] | None = None
    ) -> Array:
        """Fills `result` with some frames by their indexes, which may repeat or skip."""
        for row, frame in enumerate(frames.tolist()):
            if row and frame == frames[row - 1]:
                result[row] = result[row - 1]
            else:
                self.read(path, frame, result[row : row + 1], prepare)
        return result

    def _pixels(self, frame: Any, form: str) -> Array:
        colours = colour_settings(frame) if form == "rgb24" else {}
        return np.asarray(self._convert.reformat(frame, format=form, **colours).to_ndarray())

    def _approach(self, path: Path, info: Probe, start: int) -> None:
        keys = info.keys[(info.keys <= start) & (info.keys > 0)].tolist() if info.seekable else []
        if path == self._path and max(keys, default=0) <= self._next <= start:
            return
        if path != self._path:
            self._reopen(path)
        for key in keys[:-4:-1]:  # a container's index may land past the keyframe asked for
            stream = self._container.streams.video[0]
            self._container.seek(int(info.times[key]), stream=stream)
            self._frames = self._container.decode(stream)
            if (first := next(self._frames, None)) is not None and first.pts <= info.times[start]:
                self._frames = itertools.chain([first], self._frames)
                self._next = int(info.times.searchsorted(first.pts))
                return
            self._next = -1
        if self._next:
            self._reopen(path)

    def _reopen(self, path: Path) -> None:
        self.close()
        self._container, self._path = open_container(path), path
        self._frames = self._container.decode(video=0)
        self._convert = library().video.reformatter.VideoReformatter()

    def _advance(self, path: Path, info: Probe) -> Any:
        frame = next(self._frames, None)
        if frame is None or frame.is_corrupt or (info.seekable and frame.pts != info.times[self._next]):
            raise DataError(f"frame {self._next:,} of the video {path} cannot be decoded.", "Copy it again.")
        self._next += 1
        return frame

    def close(self) -> None:
        if self._container is not None:
            self._frames = iter(())
            self._container.close()
        self._path, self._container, self._next = None, None, 0
