"""A camera's episodes end to end in MP4 files, and encoding its frames for them."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from epistore.converters.containers.media import video
from epistore.schemas.fields import Array

CRF = 18
KEYFRAME_INTERVAL = 2  # training reads frames at random
# BT.601 in the limited range is what a reader that ignores the tags assumes, as LeRobot's PyAV does.
_BT601_TAG, _LIMITED_RANGE = 6, 1
_COLOURS = {"dst_colorspace": "ITU601", "src_color_range": "JPEG", "dst_color_range": "MPEG"}


class VideoFiles:
    """One camera's files. `number` is that of the open one, which has `frames` so far."""

    def __init__(self, path_of: Callable[[int], Path], fps: float, most_bytes: int) -> None:
        self._path_of, self._most = path_of, most_bytes
        self.rate = Fraction(fps).limit_denominator(1001)
        self._container: Any = None
        self.number, self.frames, self._bytes = -1, 0, 0

    @property
    def is_full(self) -> bool:
        """Whether the next episode should start a new file."""
        return self._bytes >= self._most

    def start(self) -> Any:
        """Opens the next file, and returns its container."""
        self.close()
        self.number, self.frames, self._bytes = self.number + 1, 0, 0
        (path := self._path_of(self.number)).parent.mkdir(parents=True, exist_ok=True)
        self._container = video.library().open(f"file:{path}", "w", format="mp4")
        return self._container

    def count_frame(self) -> int:
        """The number of one more frame in the open file."""
        self.frames += 1
        return self.frames - 1

    def mux(self, packet: Any) -> None:
        self._bytes += packet.size
        self._container.mux(packet)

    def close(self) -> None:
        if self._container is not None:
            self._container.close()
            self._container = None


class FrameEncoder:
    """Adds episodes as H.264."""

    def __init__(self, files: VideoFiles, shape: tuple[int, ...]) -> None:
        self._files, self._shape = files, shape
        self.pixels = "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"
        self._track: Any = None

    def add(self, blocks: Iterable[Array]) -> None:
        """The frames of one episode."""
        av = video.library()
        if self._track is None or self._files.is_full:
            self._start(av)
        for frames in blocks:
            for pixels in frames:
                rgb = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame = self._convert(rgb, format=self.pixels, **_COLOURS)
                frame.pts = self._files.count_frame()
                self._encode(frame)

    def _start(self, av: Any) -> None:
        self.flush()
        self._convert = av.video.reformatter.VideoReformatter().reformat
        options = {"crf": str(CRF), "g": str(KEYFRAME_INTERVAL), "bf": "0", "preset": "veryfast"}
        self._track = self._files.start().add_stream("libx264", self._files.rate, options=options)
        codec = self._track.codec_context
        codec.thread_type = "FRAME"  # the encoder works while the next frames are read
        codec.height, codec.width, codec.pix_fmt = *self._shape[:2], self.pixels
        codec.colorspace, codec.color_range = _BT601_TAG, _LIMITED_RANGE

    def _encode(self, frame: Any) -> None:
        for packet in self._track.encode(frame):
            self._files.mux(packet)

    def flush(self) -> None:
        if self._track is not None:
            self._encode(None)
            self._track = None
