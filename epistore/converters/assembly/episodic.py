"""The base of sources that hold each episode's arrays apart, and helpers for any source."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from epistore.converters.assembly.field_inference import Layout
from epistore.converters.containers.media import pictures
from epistore.prep.casting import widen
from epistore.schemas.episodes import Episodes, pieces
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.source import Account, Origin, Source


class EpisodicSource(Source):
    """A subclass reads one array of one episode; this joins episodes and widens dtypes."""

    def __init__(self, layout: Layout, episodes: Episodes, origin: Origin, account: Account) -> None:
        self.fields, self.episode_fields = layout.fields, layout.episode_fields
        self.episodes, self.origins, self.account = episodes, [origin], account

    @abstractmethod
    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        """Rows `rows[0]:rows[1]` of an episode's array, or for None the whole of it, in its own dtype.

        Encoded images are given as an object array of bytes.
        """

    def member_packets(self, episode: int, field: Field, start: int, stop: int) -> list[CodedFrame]:
        """Rows of an episode's camera whose `coding` is packets."""
        raise KeyError(field.name)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        parts = [(episode, (a, b)) for episode, a, b in pieces(self.episodes.ends, start, stop)]
        return {name: self._joined(self.fields[name], parts, stop - start) for name in names}

    def read_final(self, name: str, episodes: Ints) -> Array:
        lengths = self.episodes.lengths[episodes].tolist()
        parts = [(episode, (n, n + 1)) for episode, n in zip(episodes.tolist(), lengths, strict=True)]
        return self._joined(self.fields[name], parts, len(parts))

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self._joined(self.episode_fields[name], [(e, None) for e in episodes.tolist()], len(episodes))

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        field, result = self.fields[name], []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            with self._placed(episode, field):
                result += pictures.sound_jpegs(self.read_member(episode, field, (first, end)), field, first)
        return result

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        field, result = self.fields[name], []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            with self._placed(episode, field):
                result += self.member_packets(episode, field, first, end)
        return result

    def _joined(self, field: Field, parts: Sequence[tuple[int, tuple[int, int] | None]], total: int) -> Array:
        result, place = field.empty(0 if len(parts) == 1 else total), 0
        for episode, rows in parts:
            with self._placed(episode, field):
                values = self.read_member(episode, field, rows)
                if values.dtype == object and field.dtype != TEXT:
                    own = field if rows else field.replace(shape=field.shape[1:])
                    values = pictures.decode(values, own, rows[0] if rows else 0)
                values = widen(values, field.dtype, field.name)
            count = 1 if rows is None else rows[1] - rows[0]
            values = values.reshape(count, *field.shape)
            if len(parts) == 1:
                return values
            result[place : place + count] = values
            place += count
        return result

    @contextlib.contextmanager
    def _placed(self, episode: int, field: Field) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise error.at(
                file=self.origins[0].path, episode=self.episodes.names[episode], field=field.name
            ) from None


def name_columns(source: Source, columns: Mapping[str, Sequence[str]]) -> None:
    """Names the dimensions of a source's vectors. `columns` are by the source's own name for each."""
    fields = dict(source.fields)
    for name, field in fields.items():
        names = columns.get(field.source_name or name)
        if names and field.shape == (len(names),):
            fields[name] = field.replace(columns=tuple(names))
    source.fields = fields
