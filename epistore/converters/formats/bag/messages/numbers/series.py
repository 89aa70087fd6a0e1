"""What a reader makes of the messages of one stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.wording import choices


class Series(NamedTuple):
    """Values in time. There may be more or fewer of them than messages, or none.

    Attributes:
        times: In nanoseconds, on the clock that `add` was given.
        values: Numbers as (times, columns), or texts as an object array of (times,).
        columns: A name for each column of numbers.
        quaternions: The first column of each quaternion, which is in the order x, y, z, w.
        notes: What the user should be told. Each goes on from the stream's name, as in "/topic has ...".
        longest_hold: The most nanoseconds for which a column was repeated because messages lacked it.
    """

    times: Ints
    values: Array
    columns: tuple[str, ...] | None
    quaternions: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    longest_hold: int = 0


class SeriesReader(Protocol):
    def add(self, time: int, message: Any) -> None:
        """Takes the next message. If it raises `DataError`, the reader is as it was."""

    def finish(self) -> Series: ...


@runtime_checkable
class AlikeReader(SeriesReader, Protocol):
    def add_alike(self, times: list[int], alike: Any) -> None:
        """Takes messages that differ from the last one in their numbers alone.

        `alike` is one message, in which each number is an array whose last axis runs over `times`.
        """


def unknown_path(path: str, known: Sequence[str]) -> UsageError:
    return UsageError(f"the messages have no '{path}'.", choices(path, known))
