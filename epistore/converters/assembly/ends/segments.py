"""A source's rows, cut into other episodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from epistore.converters.assembly.ends.cutting import Marks
from epistore.schemas.episodes import UNFINISHED, UNKNOWN, Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.findings import Skipped
from epistore.schemas.packets import CodedFrame
from epistore.schemas.parts import part_over
from epistore.schemas.source import Source


class Segmented(Source):
    """Episode i starts in the source's episode `firsts[i]` and ends in `lasts[i]`."""

    def __init__(self, source: Source, episodes: Episodes, firsts: Ints, lasts: Ints) -> None:
        self._source, self._firsts, self._lasts, self.episodes = source, firsts, lasts, episodes
        self.fields, self.episode_fields = source.fields, source.episode_fields
        self.origins = source.origins
        self.account = source.account
        self.reads_together = source.reads_together

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        return self._source.read(names, start, stop)

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        return self._source.read_jpeg(name, start, stop)

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        return self._source.read_packets(name, start, stop)

    def read_final(self, name: str, episodes: Ints) -> Array:
        return self._source.read_final(name, self._lasts[episodes])

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        return self._source.read_episode_field(name, self._firsts[episodes])

    def attributes(self, episode: int) -> dict[str, Any]:
        return self._source.attributes(int(self._firsts[episode]))

    def take_episodes(self, chosen: Ints) -> Source:
        starts = self.episodes.starts[chosen]
        return part_over(self, chosen, self._source, starts, self._firsts[chosen], self._lasts[chosen])

    def close(self) -> None:
        self._source.close()


class Cuts(NamedTuple):
    """The episodes of one run of steps. `faults` are its bad rows, and `tasks` those of its steps."""

    ends: Ints
    endings: Array
    is_open: bool
    faults: Mapping[int, DataError]
    tasks: Sequence[str | None] = ()

    @classmethod
    def of(
        cls,
        marks: Marks,
        split_on: str,
        faults: Mapping[int, DataError] | None = None,
        may_go_on: bool = False,
    ) -> "Cuts":
        """With `may_go_on`, a last episode that no mark can close counts as unfinished."""
        ends = marks.ends(split_on)
        endings = marks.reasons[ends - 1] if ends[-1] else np.full(1, UNKNOWN, np.uint8)
        is_open = bool(marks.columns) and not marks.is_closed() and (marks.tells_last or may_go_on)
        return cls(ends, endings, is_open, faults or {})


def cut(
    source: Source, runs: Sequence[Cuts], listed: bool, may_be_unfinished: bool = False, file_stem: str = ""
) -> Source:
    """`source` has one episode for each of `runs`.

    Runs that are `listed` as episodes are finished, unless they `may_be_unfinished`, and keep their names.
    The episodes of any other run are named after `file_stem`, if there is one.
    """
    table = source.episodes
    counts = np.array([len(run.ends) for run in runs])
    owners = np.repeat(np.arange(len(runs)), counts)  # each episode's run
    tails = counts.cumsum() - 1  # each run's last episode
    endings = np.concatenate([run.endings for run in runs])
    if may_be_unfinished or not listed or counts.max() > 1:
        endings[tails[[run.is_open for run in runs]]] = UNFINISHED
    names = []
    for name, count in zip(table.names, counts.tolist(), strict=True):
        if listed:
            names += [name] if count == 1 else [f"{name}.{part}" for part in range(count)]
        elif file_stem:  # the first keeps its name when the file grows, which `append` relies on
            names += [f"{file_stem}.{part}" if part else file_stem for part in range(count)]
        else:
            names += [f"episode_{part}" for part in range(count)]
    is_tail = np.isin(np.arange(len(owners)), tails)
    episodes = Episodes.of(
        np.concatenate([np.diff(run.ends, prepend=0) for run in runs]),
        names,
        endings=endings,
        tasks=[
            of_run or own
            for of_run, run in zip(table.tasks, runs, strict=True)
            for own in run.tasks or [None] * len(run.ends)
        ],
        finals={name: present[owners] & is_tail for name, present in table.finals.items()},
    )
    gaps = table.numbers - np.arange(len(table))  # how many runs were skipped before each
    numbered = len(episodes) + table.numbered - len(table)
    episodes = episodes.replace(numbers=episodes.numbers + gaps[owners], numbered=numbered)
    result = Segmented(source, episodes, owners, owners)
    spoiled: dict[int, Skipped] = {}
    for run, first in zip(runs, (tails - counts + 1).tolist(), strict=True):
        for row, fault in sorted(run.faults.items()):
            number = first + min(int(run.ends.searchsorted(row, "right")), len(run.ends) - 1)
            placed = fault.at(file=source.origins[0].path, episode=names[number])
            spoiled.setdefault(number, Skipped.of(placed))
    result.spoiled = spoiled
    return result
