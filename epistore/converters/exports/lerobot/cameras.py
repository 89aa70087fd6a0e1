"""Writing one camera: its video, copied or encoded, and the counts of its pixel values."""

from typing import Any, NamedTuple

import numpy as np

from epistore.converters.exports import ExportContext
from epistore.converters.exports.lerobot.remuxing import PacketCopier
from epistore.converters.exports.lerobot.videos import FrameEncoder, VideoFiles
from epistore.schemas.fields import Array, Field
from epistore.schemas.packets import Stream
from epistore.schemas.source import Source


class Clip(NamedTuple):
    """One episode's file and times in it, and the counts [3, 256] of its pixel values."""

    file: int
    since: float
    until: float
    counts: Array


class CameraWriter:
    """With `copied`, the camera's `copyable_stream`, frames are decoded for the statistics alone."""

    def __init__(
        self, source: Source, field: Field, job: ExportContext, files: VideoFiles, copied: Stream | None
    ) -> None:
        self._source, self._field, self._job, self._files, self._copied = source, field, job, files, copied
        self._copier = PacketCopier(files, source, field)
        self._encoder = FrameEncoder(files, field.shape)
        self.counts = np.zeros((3, 256), np.int64)  # of all episodes

    def add(self, start: int, stop: int) -> Clip:
        """The rows of one episode."""
        before = self.counts.copy()
        blocks = self._job.blocks(self._source, self._field, start, stop)
        if self._copied:
            self._copier.add(start, stop)
            for _, frames in blocks:
                self._count(frames)
        else:
            self._encoder.add(self._count(frames) for _, frames in blocks)
        end, rate = self._files.frames, self._files.rate
        since = float((end - (stop - start)) / rate)
        return Clip(self._files.number, since, float(end / rate), self.counts - before)

    def _count(self, frames: Array) -> Array:
        from PIL import Image

        for pixels in frames:
            self.counts += np.fromiter(Image.fromarray(pixels).histogram(), np.int64, 768).reshape(3, 256)
        return frames

    def feature(self, fps: float) -> dict[str, Any]:
        """The camera's entry in `meta/info.json`."""
        height, width, _ = shape = self._field.shape
        settings: dict[str, Any] = {"height": height, "width": width}
        if self._copied:
            settings |= {"codec": self._copied.codec, "pix_fmt": self._copied.pixel_format}
        else:
            settings |= {"codec": "h264", "pix_fmt": self._encoder.pixels}
        settings |= {"is_depth_map": False, "fps": fps, "channels": 3}
        info = {f"video.{key}": value for key, value in settings.items()} | {"has_audio": False}
        return {"dtype": "video", "shape": shape, "names": ["height", "width", "channels"], "info": info}

    def close(self) -> None:
        self._encoder.flush()
        self._files.close()
