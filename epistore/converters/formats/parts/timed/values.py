"""The messages of tables, videos and pictures, read when they are asked for."""

import numpy as np

from epistore.converters.assembly.cameras.clips import PictureFiles, VideoFile
from epistore.converters.assembly.spool import Spool
from epistore.converters.assembly.timed.streams import Values
from epistore.converters.containers.media.video import VideoReader
from epistore.converters.containers.media.video_packets import PacketReader
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame


class Spooled(Values):
    """An array that waits on disk."""

    def __init__(self, spool: Spool, array: Array) -> None:
        self._spool, self._entry = spool, spool.put(array)

    def read(self, field: Field, messages: Ints) -> Array:
        first = int(messages.min())
        return self._spool.get(self._entry, (first, int(messages.max()) + 1))[messages - first]


class VideoFrames(Values):
    def __init__(self, clip: VideoFile) -> None:
        self._path, self._video, self._packets = clip.path, VideoReader(), PacketReader()

    def read(self, field: Field, messages: Ints) -> Array:
        return self._video.read_at(self._path, messages, field.empty(len(messages)))

    def read_packets(self, field: Field, messages: Ints) -> list[CodedFrame]:
        return self._packets.read_at(self._path, messages)

    def close(self) -> None:
        self._video.close()
        self._packets.close()


class Pictures(Values):
    def __init__(self, clip: PictureFiles) -> None:
        self._clip = clip

    def read(self, field: Field, messages: Ints) -> Array:
        distinct, places = np.unique(messages, return_inverse=True)
        return field.concatenate([self._clip.read(field, own, own + 1) for own in distinct.tolist()])[places]

    def read_jpeg(self, field: Field, messages: Ints) -> list[bytes]:
        return [self._clip.read_jpeg(field, own, own + 1)[0] for own in messages.tolist()]
