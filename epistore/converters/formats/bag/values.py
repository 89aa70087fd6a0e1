"""Where the streams of a bag wait until they are written: numbers on disk, and frames in the bag itself."""

from dataclasses import dataclass

from epistore.converters.assembly.spool import Entry, Spool
from epistore.converters.assembly.timed.streams import Values
from epistore.converters.formats.bag.frame_decoding import frame_decoder_of
from epistore.converters.formats.bag.messages import Camera
from epistore.converters.formats.bag.recording import Topic
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame


@dataclass(frozen=True, eq=False)
class Spooled(Values):
    spool: Spool
    entry: Entry

    def read(self, field: Field, messages: Ints) -> Array:
        if not len(messages):
            return field.empty(0)
        first, last = int(messages.min()), int(messages.max())
        return self.spool.get(self.entry, (first, last + 1))[messages - first]


@dataclass(frozen=True, eq=False)
class Frames(Values):
    """`messages` has each frame's place in the topic, some of whose messages may show nothing."""

    camera: Camera
    topic: Topic
    messages: Ints
    msg_dir: str | None

    def read(self, field: Field, messages: Ints) -> Array:
        return self.camera.read(field, messages.tolist(), self._fetch)

    def read_jpeg(self, field: Field, messages: Ints) -> list[bytes]:
        return self.camera.read_jpeg(field, messages.tolist(), self._fetch)

    def read_packets(self, field: Field, messages: Ints) -> list[CodedFrame]:
        return self.camera.read_packets(field, messages.tolist(), self._fetch)

    def close(self) -> None:
        self.topic.close()

    def _fetch(self, frame: int) -> bytes | memoryview:
        channel, data = self.topic.fetch(int(self.messages[frame]))
        return frame_decoder_of(channel, self.msg_dir)(data).frame.data
