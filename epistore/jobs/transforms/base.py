"""What every transform builds on: a source that shows another, changed in one respect."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import narrowed, part_of
from epistore.schemas.source import Account, Source

# A transform is a frozen dataclass that is called with a source. It never changes that source.
Transform = Callable[[Source], Source]
Frame = TypeVar("Frame", bytes, CodedFrame)  # as `read_jpeg` or `read_packets` gives it


class Forwarding(Source):
    """The same as `inner`, with an account of its own. A subclass overrides what it changes."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner
        self.fields = inner.fields
        self.episode_fields = inner.episode_fields
        self.episodes = inner.episodes
        self.origins = inner.origins
        self.reads_together = inner.reads_together
        self.account = Account()
        self.account.extend(inner.account)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        return self.inner.read(names, start, stop)

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return self.inner.read_jpeg(name, start, stop)

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return self.inner.read_packets(name, start, stop)

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_final(name, episodes)

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_episode_field(name, episodes)

    def attributes(self, episode: int) -> dict[str, Any]:
        return self.inner.attributes(episode)

    def close(self) -> None:
        self.inner.close()

    def take_episodes(self, chosen: Ints) -> Self:
        """A subclass extends this with what it holds for each episode, or else only calls it."""
        part = narrowed(self, chosen)
        part.inner = part_of(self.inner, chosen)
        return part

    def members(self) -> Sequence[Source]:
        return self.inner.members()


class Renamed(Forwarding):
    """Some fields of `inner`, in the order of `fields`, which has each under its name in `inner`."""

    def __init__(self, inner: Source, fields: Mapping[str, Field]) -> None:
        super().__init__(inner)
        self.fields = {field.name: field for field in fields.values()}
        self._old = {field.name: old for old, field in fields.items()}
        finals = inner.episodes.finals
        self.episodes = inner.episodes.replace(
            finals={new: finals[old] for new, old in self._old.items() if old in finals}
        )

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        found = self.inner.read([self._old[name] for name in names], start, stop)
        return {name: found[self._old[name]] for name in names}

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return self.inner.read_jpeg(self._old[name], start, stop)

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return self.inner.read_packets(self._old[name], start, stop)

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_final(self._old[name], episodes)

    def take_episodes(self, chosen: Ints) -> Self:
        return super().take_episodes(chosen)


class Mapped(Forwarding):
    """`inner` with `function(rows, field of inner)` in place of the rows of the `changed` fields."""

    def __init__(
        self, inner: Source, changed: Sequence[Field], function: Callable[[Array, Field], Array]
    ) -> None:
        super().__init__(inner)
        self._changed = {field.name: field for field in changed}
        self._function = function
        self.fields = {**inner.fields, **self._changed}

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        return {name: self._apply(name, rows) for name, rows in self.inner.read(names, start, stop).items()}

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self._apply(name, self.inner.read_final(name, episodes))

    def take_episodes(self, chosen: Ints) -> Self:
        return super().take_episodes(chosen)

    def _apply(self, name: str, rows: Array) -> Array:
        return self._function(rows, self.inner.fields[name]) if name in self._changed else rows
