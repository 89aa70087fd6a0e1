"""A stream: the values of one field, each with its time."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame

_EARLIEST, _LATEST = -(2**63), 2**63 - 1
_QUATERNION_PART = re.compile(r"(.*(?:quat|orientation|rot|(?<![a-z])q)[^/]*?)([xyzw])", re.IGNORECASE)


class Values(ABC):
    """Where a stream's messages are. Like a `Source`, it is picklable and opens its files on demand.

    Messages are asked for by their places in `Stream.times`. These mostly rise, and may repeat or skip.
    """

    @abstractmethod
    def read(self, field: Field, messages: Ints) -> Array:
        """A row for each of `messages`, in an array that belongs to the caller."""

    def read_jpeg(self, field: Field, messages: Ints) -> list[bytes]:
        """The messages of a field whose `coding` is jpeg, as they are."""
        raise KeyError(field.name)

    def read_packets(self, field: Field, messages: Ints) -> list[CodedFrame]:
        """The messages of a field whose `coding` is packets, each with the packets that decode to it."""
        raise KeyError(field.name)

    def close(self) -> None:  # noqa: B027 (values with no handles have nothing to close)
        """Drops open handles. A later read opens them again."""


@dataclass(frozen=True, eq=False)
class Stream:
    """One field at its own times. Several fields of one topic or table share its `name` and `times`.

    Attributes:
        name: The topic or the file, as messages and `--reference` call it.
        field: What it becomes. Observations end the rows and can be stale; other fields are held for ever.
        times: The nanoseconds of each message as int64, in the order of recording, which need not be sorted.
        values: The messages.
        is_measured: Whether it counts as an observation here, although its field has another name.
    """

    name: str
    field: Field
    times: Ints
    values: Values
    is_measured: bool = False

    @property
    def is_observation(self) -> bool:
        return self.is_measured or self.field.role == "observation"

    @property
    def can_blend(self) -> bool:
        """Whether there are values between two messages, as there are not for pictures and integers."""
        return self.field.kind == "array" and self.field.dtype.startswith("float")

    @property
    def quaternions(self) -> list[list[int]]:
        """The groups of four columns with names such as `orientation.x` or `qw`."""
        columns = self.field.columns or ()
        if sorted(columns) == list("wxyz") or (
            self.field.shape == (4,) and "quat" in self.field.name.lower()
        ):
            return [[0, 1, 2, 3]]
        groups: dict[str, list[int]] = {}
        for place, column in enumerate(columns):
            if part := _QUATERNION_PART.fullmatch(column):
                groups.setdefault(part[1], []).append(place)
        return [places for places in groups.values() if len(places) == 4]


class Span(NamedTuple):
    """The part of a recording that is one episode, from `start` to before `stop`, in nanoseconds."""

    start: int = _EARLIEST
    stop: int = _LATEST
    task: str | None = None
