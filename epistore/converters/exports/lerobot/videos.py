"""Encoding a camera's episodes end to end into MP4 files."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.containers import video
from epistore.schemas.fields import Array

CRF = 18
KEYFRAME_INTERVAL = 2  # training reads frames at random
# BT.601 in the limited range is what a reader that ignores the tags assumes, as LeRobot's PyAV does.
_BT601_TAG, _LIMITED_RANGE = 6, 1
_COLOURS = {"dst_colorspace": "ITU601", "src_color_range": "JPEG", "dst_color_range": "MPEG"}


class VideoWriter:
    """Starts a new file, between two episodes, once one has `most_bytes`."""

    def __init__(
        self, path_of: Callable[[int], Path], shape: tuple[int, ...], fps: float, most_bytes: int
    ) -> None:
        self._path_of, self._shape, self._most = path_of, shape, most_bytes
        self._fps = fps
        self._rate = Fraction(fps).limit_denominator(1001)
        self.pixels = "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"
        self._container: Any = None
        self._file, self._frames, self._bytes = -1, 0, 0
        self.counts = np.zeros((3, 256), np.int64)  # of the pixel values in all episodes

    def add(self, blocks: Iterable[Array]) -> tuple[int, float, float, Array]:
        """One episode's file and times in it, and the counts [3, 256] of its pixel values."""
        av = video.library()
        if self._container is None or self._bytes >= self._most:
            self._start(av)
        first, counts = self._frames, np.zeros((3, 256), np.int64)
        for frames in blocks:
            for pixels in frames:
                rgb = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame = self._convert(rgb, format=self.pixels, **_COLOURS)
                frame.pts = self._frames
                self._frames += 1
                self._encode(frame)
                counts += _histogram(pixels)
        self.counts += counts
        return self._file, float(first / self._rate), float(self._frames / self._rate), counts

    def feature(self) -> dict[str, Any]:
        """The camera's entry in `meta/info.json`."""
        height, width, _ = self._shape
        settings = {"height": height, "width": width, "codec": "h264", "pix_fmt": self.pixels}
        settings |= {"is_depth_map": False, "fps": self._fps, "channels": 3}
        info = {f"video.{key}": value for key, value in settings.items()} | {"has_audio": False}
        return {
            "dtype": "video",
            "shape": self._shape,
            "names": ["height", "width", "channels"],
            "info": info,
        }

    def _start(self, av: Any) -> None:
        self.close()
        self._file, self._frames, self._bytes = self._file + 1, 0, 0
        (path := self._path_of(self._file)).parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(f"file:{path}", "w", format="mp4")
        self._convert = av.video.reformatter.VideoReformatter().reformat
        options = {"crf": str(CRF), "g": str(KEYFRAME_INTERVAL), "bf": "0", "preset": "veryfast"}
        self._stream = self._container.add_stream("libx264", self._rate, options=options)
        codec = self._stream.codec_context
        codec.thread_type = "FRAME"  # the encoder works while the next frames are read
        codec.height, codec.width, codec.pix_fmt = *self._shape[:2], self.pixels
        codec.colorspace, codec.color_range = _BT601_TAG, _LIMITED_RANGE

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            self._bytes += packet.size
            self._container.mux(packet)

    def close(self) -> None:
        if self._container is not None:
            self._encode(None)
            self._container.close()
            self._container = None


def _histogram(pixels: Array) -> Array:
    from PIL import Image

    return np.fromiter(Image.fromarray(pixels).histogram(), np.int64, 768).reshape(3, 256)
