"""The table of a source's episodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from epistore.schemas.fields import Array, Ints

ENDINGS = ("unknown", "terminated", "truncated", "unfinished")
UNKNOWN, TERMINATED, TRUNCATED, UNFINISHED = range(4)
GAME = "game"  # the label that gamepad recordings give their episodes
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Episodes:
    """One entry per episode, in columns, so that a million episodes stay small. `Episodes.of` makes one.

    Code finds an episode by its position in the table. Users know it by its entry in `numbers`, which
    `--episodes` takes and every message shows. The two differ once a filter has left some episodes out.

    Attributes:
        lengths: The steps of each.
        names: The name of each.
        endings: Why each ended, as a place in `ENDINGS`.
        tasks: What each was meant to do, in words.
        origins: The place of each one's file among the source's.
        splits: The sorted positions of each split's episodes.
        finals: For each field that has any, which episodes have a row after their last step.
        labels: Named columns of texts that sort episodes into kinds, such as their game. None is no label.
        numbers: The number by which users know each.
        numbered: How many episodes were given a number, whether they are still there or not.
        first_steps: After an edit of steps, the step of the source at which each starts.
        strides: After an edit of steps, the source's steps for each of an episode's own.
    """

    lengths: Ints
    names: Sequence[str]
    endings: Array
    tasks: Sequence[str | None]
    origins: Array
    splits: Mapping[str, Ints]
    finals: Mapping[str, Array]
    labels: Mapping[str, Sequence[str | None]]
    numbers: Ints
    numbered: int
    first_steps: Ints | None = None
    strides: Array | None = None

    @classmethod
    def of(
        cls,
        lengths: Sequence[int] | Array,
        names: Sequence[str] | None = None,
        *,
        endings: Sequence[int] | Array | None = None,
        tasks: Sequence[str | None] | None = None,
        splits: Mapping[str, Ints] | None = None,
        finals: Mapping[str, Array] | None = None,
        labels: Mapping[str, Sequence[str | None]] | None = None,
        games: Sequence[str | None] | None = None,
    ) -> "Episodes":
        """The episodes of one file.

        Args:
            lengths: The steps of each.
            names: The default is episode_0, episode_1 and so on.
            endings: Why each ended: 0 unknown, 1 terminated, 2 truncated or 3 unfinished.
            tasks: What each was meant to do, in words.
            splits: For each split, the sorted positions of its episodes.
            finals: For each field that has any, which episodes have a row after their last step.
            labels: Named columns of texts that sort the episodes into kinds.
            games: Short for `labels={"game": games}`.
        """
        count = len(lengths)
        labels = dict(labels or {})
        if games is not None:
            labels[GAME] = games
        return cls(
            np.asarray(lengths, np.int64),
            [f"episode_{i}" for i in range(count)] if names is None else names,
            np.zeros(count, np.uint8) if endings is None else np.asarray(endings, np.uint8),
            [None] * count if tasks is None else tasks,
            np.zeros(count, np.int32),
            splits or {},
            finals or {},
            labels,
            np.arange(count),
            count,
        )

    @classmethod
    def concat(cls, tables: Sequence["Episodes"]) -> "Episodes":
        """Tables end to end, each numbered on from the last. Splits of the same name become one.

        Args:
            tables: At least one table.
        """
        firsts = np.cumsum([0, *map(len, tables)])
        splits: dict[str, list[Ints]] = {}
        finals: dict[str, Array] = {}
        for table, first in zip(tables, firsts, strict=False):
            for name, members in table.splits.items():
                splits.setdefault(name, []).append(members + first)
            for name, present in table.finals.items():
                if name not in finals:
                    finals[name] = np.zeros(firsts[-1], bool)
                finals[name][first : first + len(table)] = present
        offsets = np.cumsum([0, *(table.numbered for table in tables)])
        label_names = dict.fromkeys(name for table in tables for name in table.labels)
        return cls(
            np.concatenate([table.lengths for table in tables]),
            [name for table in tables for name in table.names],
            np.concatenate([table.endings for table in tables]),
            [task for table in tables for task in table.tasks],
            np.concatenate([table.origins for table in tables]),
            {name: np.concatenate(parts) for name, parts in splits.items()},
            finals,
            {name: [text for table in tables for text in table.label(name)] for name in label_names},
            np.concatenate([table.numbers + offset for table, offset in zip(tables, offsets, strict=False)]),
            int(offsets[-1]),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def ends(self) -> Ints:
        """One past each episode's last row."""
        return np.cumsum(self.lengths)

    @cached_property
    def starts(self) -> Ints:
        """Each episode's first row."""
        return self.ends - self.lengths

    @property
    def steps(self) -> int:
        """The steps of all episodes."""
        return int(self.ends[-1]) if len(self) else 0

    @cached_property
    def games(self) -> Sequence[str | None]:
        """Each episode's game, or None."""
        return self.label(GAME)

    def label(self, name: str) -> Sequence[str | None]:
        """One of `labels`, or None for each episode if there is no such column.

        Args:
            name: The column, such as "game".
        """
        return self.labels[name] if name in self.labels else [None] * len(self)

    def replace(self, **changes: Any) -> "Episodes":
        """A copy with some columns changed.

        Args:
            **changes: New values, by attribute.
        """
        return replace(self, **changes)

    def take(self, chosen: Ints) -> "Episodes":
        """The table of the episodes at some positions. They keep their `numbers`.

        Args:
            chosen: The positions, in the order wanted.
        """
        return Episodes(
            self.lengths[chosen],
            picked(self.names, chosen),
            self.endings[chosen],
            picked(self.tasks, chosen),
            self.origins[chosen],
            {name: _places_in(chosen, members) for name, members in self.splits.items()},
            {name: present[chosen] for name, present in self.finals.items() if present[chosen].any()},
            {name: picked(texts, chosen) for name, texts in self.labels.items()},
            self.numbers[chosen],
            self.numbered,
            None if self.first_steps is None else self.first_steps[chosen],
            None if self.strides is None else self.strides[chosen],
        )

    def restepped(self, lengths: Ints, firsts: Ints, strides: Array) -> "Episodes":
        """The table after an edit of steps. Cuts must come before a change of rate.

        Args:
            lengths: The new steps of each.
            firsts: The step at which each now starts.
            strides: The steps that each new one covers.
        """
        earlier = 0 if self.first_steps is None else self.first_steps
        return self.replace(lengths=lengths, first_steps=earlier + firsts, strides=strides)

    def source_step(self, episode: int, step: int) -> int:
        """The number by which users know a step: its place in the source, whatever edits have cut.

        Args:
            episode: The episode's position in this table.
            step: The step, counted from that episode's first.
        """
        if self.first_steps is None or self.strides is None:
            return int(step)
        return int(self.first_steps[episode] + strided(step, self.strides[episode]))

    def title(self, episode: int) -> str:
        """How a message names the episode at a position, such as `8 (demo_8)`.

        Args:
            episode: Its position in this table.
        """
        return f"{self.numbers[episode]} ({self.names[episode]})"

    def span(self, episode: int) -> tuple[int, int]:
        """An episode's first row, and the row after its last.

        Args:
            episode: Its position in this table.
        """
        return int(self.starts[episode]), int(self.ends[episode])

    def locate(self, row: int) -> tuple[int, int]:
        """The episode that holds a row, and the row's step in it.

        Args:
            row: A row, counted over all episodes.
        """
        episode = int(np.searchsorted(self.ends, row, "right"))
        return episode, row - int(self.starts[episode])


def picked(values: Sequence[Value], chosen: Ints) -> list[Value]:
    """The values at some positions. Neighbours are one slice, which is many times faster."""
    if len(chosen) and chosen[0] >= 0 and chosen[-1] < len(values) and (np.diff(chosen) == 1).all():
        return list(values[chosen[0] : chosen[-1] + 1])
    return [values[place] for place in chosen.tolist()]


def _places_in(chosen: Ints, members: Ints) -> Ints:
    """The places in `chosen` of those that are among the sorted `members`."""
    return np.flatnonzero(np.searchsorted(members, chosen, "right") > np.searchsorted(members, chosen))


def strided(steps: Ints | int, strides: Array) -> Ints:
    """floor(steps * strides). A product that is whole but for rounding counts as whole."""
    return np.asarray(np.floor(steps * strides * (1 + 1e-14)), np.int64)


def pieces(ends: Ints, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Cuts rows `start:stop` at `ends`: (segment, first, stop), counted within each segment."""
    segment = int(np.searchsorted(ends, start, "right"))
    while start < stop:
        first = int(ends[segment - 1]) if segment else 0
        end = min(int(ends[segment]), stop)
        if end > start:
            yield segment, start - first, end - first
        start, segment = end, segment + 1
