"""The episodes that the function returned, as a source."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from epistore.converters.assembly import agreement
from epistore.jobs.transforms.base import Forwarding, Frame
from epistore.jobs.transforms.function.episode import read_rows
from epistore.jobs.transforms.function.results import Result
from epistore.prep.casting import widen
from epistore.schemas.episodes import picked, pieces
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import narrowed, part_of
from epistore.schemas.source import Source

_LONGEST_STRIDE = 4


class Transformed(Forwarding):
    """What a result does not tell, such as its splits and labels, is that of the episode it came from."""

    def __init__(self, inner: Source, results: Sequence[Result]) -> None:
        super().__init__(inner)
        self._results = results
        self._owners = np.array([result.owner for result in results], np.int64)
        self._shifts = np.zeros(len(results), np.int64)  # from a result's rows to those of `inner`, in a part
        self.fields = self._common_fields()
        finals = {name: np.array([name in result.finals for result in results]) for name in self.fields}
        owners = inner.episodes.take(self._owners)
        first_steps, strides = zip(*map(self._numbering, results), strict=True)
        self.episodes = owners.replace(
            lengths=np.array([result.steps for result in results], np.int64),
            names=list(self._names()),
            first_steps=np.array(first_steps, np.int64),
            strides=np.array(strides, np.float64),
            endings=np.array([result.ending for result in results], np.uint8),
            finals={name: present for name, present in finals.items() if present.any()},
        )

    def _numbering(self, result: Result) -> tuple[int, float]:
        """The first step and the stride by which findings name the source's steps. Uneven ones count anew."""
        before, owner = self.inner.episodes, result.owner
        stride = 1.0 if before.strides is None else float(before.strides[owner])
        rows = result.shown
        if rows is None and result.steps == before.lengths[owner]:
            return before.source_step(owner, 0), stride
        gaps = np.unique(np.diff(rows)).tolist() if rows is not None else []
        if rows is None or len(gaps) > 1 or min(gaps, default=1) < 1:
            return 0, 1.0
        return before.source_step(owner, int(rows[0] - before.starts[owner])), stride * min(gaps, default=1)

    def _common_fields(self) -> dict[str, Field]:
        def signature(result: Result) -> agreement.Signature:
            return agreement.signature(own.field.replace(columns=None) for own in result.columns.values())

        expected = signature(self._results[0])
        for result in self._results:
            if (own := signature(result)) != expected:
                raise UsageError(
                    "transform= returned other fields than for the first episode.",
                    "Return the same fields, of the same shapes, for every episode.",
                    episode=self.inner.episode_label(result.owner),
                    details=[agreement.how_it_differs(own, expected)],
                )
        return {name: self._common_field(name) for name in self._results[0].columns}

    def _common_field(self, name: str) -> Field:
        columns = [result.columns[name] for result in self._results]
        field = agreement.merged([column.field for column in columns], self.account)
        if not any(column.moves_columns for column in columns):
            return field
        self.account.note(f"transform= moves columns of {name}, so their names go. --select keeps them.")
        return field.replace(columns=None)

    def _names(self) -> Iterator[str]:
        """Several episodes from one are told apart as demo_3.0, demo_3.1 and so on."""
        counts, seen = Counter(self._owners.tolist()), Counter[int]()
        for result in self._results:
            name = self.inner.episodes.names[result.owner]
            if counts[result.owner] > 1:
                name = f"{name}.{seen[result.owner]}"
            seen[result.owner] += 1
            yield result.words.get("name", name)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        stretches = list(pieces(self.episodes.ends, start, stop))
        return {
            name: self.fields[name].concatenate([self._rows(name, *stretch) for stretch in stretches])
            for name in names
        }

    def _rows(self, name: str, episode: int, first: int, stop: int) -> Array:
        result = self._results[episode]
        column = result.columns[name]
        if column.entry is not None:
            values = result.spool.get(column.entry, (first, stop))
        else:
            values = self.fields[name].concatenate(
                [
                    read_rows(self.inner, column.old or name, rows)
                    for rows in self._runs(name, episode, first, stop)
                ]
            )
        return widen(values, self.fields[name].dtype, name)

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return self._undecoded(self.inner.read_jpeg, name, start, stop)

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return self._undecoded(self.inner.read_packets, name, start, stop)

    def _undecoded(
        self, read: Callable[[str, int, int], list[Frame]], name: str, start: int, stop: int
    ) -> list[Frame]:
        frames = []
        for episode, first, end in pieces(self.episodes.ends, start, stop):
            column = self._results[episode].columns[name]
            for rows in self._runs(name, episode, first, end):
                stretch = read(column.old or name, int(rows[0]), int(rows[-1]) + 1)
                frames += [stretch[row] for row in rows - rows[0]]
        return frames

    def read_final(self, name: str, episodes: Ints) -> Array:
        field = self.fields[name]
        rows = []
        for episode in episodes.tolist():
            column, owner = self._results[episode].columns[name], self._owners[episode]
            old = column.old or name
            after = int(column.rows[-1] + self._shifts[episode]) + 1 if column.steps else None
            if after is not None and after < self.inner.episodes.ends[owner]:
                row = self.inner.read([old], after, after + 1)[old]
            else:
                row = self.inner.read_final(old, np.array([owner]))
            rows.append(widen(row, field.dtype, name))
        return field.concatenate(rows)

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self.inner.read_episode_field(name, self._owners[episodes])

    def attributes(self, episode: int) -> dict[str, Any]:
        return self.inner.attributes(int(self._owners[episode])) | self._results[episode].attributes

    def take_episodes(self, chosen: Ints) -> Self:
        part, owners = narrowed(self, chosen), self._owners[chosen]
        needed, part._owners = np.unique(owners, return_inverse=True)
        part.inner = part_of(self.inner, needed)
        part._results = picked(self._results, chosen)
        moved = part.inner.episodes.starts[part._owners] - self.inner.episodes.starts[owners]
        part._shifts = self._shifts[chosen] + moved
        return part

    def _runs(self, name: str, episode: int, first: int, stop: int) -> list[Ints]:
        """A column's rows in `inner`, cut where they go back or leap, so that a read wastes little."""
        column = self._results[episode].columns[name]
        rows = np.asarray(column.rows[first:stop], np.int64) + self._shifts[episode]
        strides = np.diff(rows)
        return np.split(rows, np.flatnonzero((strides < 0) | (strides > _LONGEST_STRIDE)) + 1)
