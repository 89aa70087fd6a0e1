"""What every kind of bag file tells of its messages."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints

# A row for each message: its log time in nanoseconds, and a `block` and `offset` that its file understands.
ENTRY = np.dtype([("channel", "i8"), ("time", "i8"), ("block", "i8"), ("offset", "i8")])


class Channel(NamedTuple):
    """The messages of one publisher, or of one topic.

    Attributes:
        topic: Such as `/joint_states`.
        type: Such as `sensor_msgs/msg/JointState`. It may be empty.
        encoding: Of the messages, such as `cdr`, `ros1`, `protobuf` or `json`.
        definition: That of the type, if the file has it.
        language: Of the definition, such as `ros1msg`, `ros2msg` or `ros2idl`.
    """

    topic: str
    type: str
    encoding: str
    definition: bytes = b""
    language: str = ""


@dataclass
class Index:
    """`entries` are in the order of writing. `is_cut` says that the recorder never finished the file."""

    channels: dict[int, Channel] = field(default_factory=dict)
    entries: Array = field(default_factory=lambda: np.empty(0, ENTRY))
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)
    is_cut: bool = False


class BagFile(ABC):
    """A file that is indexed once, and then gives any message. It is picklable once closed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def index(self) -> Index:
        """Finds every whole message."""

    @abstractmethod
    def read(self, block: int, offset: int) -> memoryview:
        """The message of an entry."""

    def read_many(self, blocks: Ints, offsets: Ints) -> Iterator[memoryview]:
        """The messages of entries that are in the order of the file. Checksums are checked on the way."""
        return map(self.read, blocks.tolist(), offsets.tolist())

    @abstractmethod
    def close(self) -> None:
        """Drops open handles. A later read opens them again."""


def damaged(cause: object) -> DataError:
    return DataError(f"the bag is damaged: {cause}.", "Copy it again, or leave it out with --skip-bad.")
