"""The report's lists of episodes."""

from collections.abc import Iterable

from epistore.jobs.diff.changes import Changes
from epistore.jobs.diff.matching import Matching, out_of_order
from epistore.jobs.diff.sides import Sides
from epistore.schemas.differences import EpisodeChange, EpisodeName, Pair, SplitMove, Unpaired
from epistore.schemas.episodes import Episodes


class EpisodeLists:
    """Turns positions and pairs into the numbers and names that users know."""

    def __init__(self, sides: Sides, matching: Matching) -> None:
        self._tables = sides.a.episodes, sides.b.episodes
        self._matching = matching
        self._positions = list(zip(matching.a.tolist(), matching.b.tolist(), strict=True))

    def pairs(self, numbers: Iterable[int]) -> list[Pair]:
        return [Pair(*self._names(pair)) for pair in sorted(numbers)]

    def unpaired(self, side: int) -> list[Unpaired]:
        episodes, found = self._tables[side], []
        for episode, original in self._matching.unpaired(side):
            own = _name(episodes, episode)
            copy_of = None if original is None else _name(episodes, original)
            found.append(Unpaired(own.number, own.name, copy_of))
        return found

    def changed(self, changes: Changes) -> list[EpisodeChange]:
        found = []
        for pair in sorted({*changes.fields, *changes.labels, *changes.attributes}):
            a, b = self._names(pair)
            found.append(
                EpisodeChange(a, b, changes.fields[pair], changes.labels[pair], changes.attributes[pair])
            )
        return found

    def renamed(self) -> list[Pair]:
        ours, theirs = (table.names for table in self._tables)
        return self.pairs(pair for pair, (a, b) in enumerate(self._positions) if ours[a] != theirs[b])

    def reordered(self) -> list[Pair]:
        return self.pairs(out_of_order(self._matching.b).tolist())

    def split_moves(self) -> list[SplitMove]:
        ours, theirs = map(_splits_of_each, self._tables)
        moves: dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]] = {}
        for pair, (a, b) in enumerate(self._positions):
            if ours[a] != theirs[b]:
                moves.setdefault((ours[a], theirs[b]), []).append(pair)
        return [SplitMove(list(a), list(b), self.pairs(pairs)) for (a, b), pairs in moves.items()]

    def _names(self, pair: int) -> tuple[EpisodeName, EpisodeName]:
        a, b = self._positions[pair]
        return _name(self._tables[0], a), _name(self._tables[1], b)


def _name(episodes: Episodes, episode: int) -> EpisodeName:
    return EpisodeName(int(episodes.numbers[episode]), str(episodes.names[episode]))


def _splits_of_each(episodes: Episodes) -> list[tuple[str, ...]]:
    splits: list[tuple[str, ...]] = [()] * len(episodes)
    for name in sorted(episodes.splits):
        for episode in episodes.splits[name].tolist():
            splits[episode] += (name,)
    return splits
