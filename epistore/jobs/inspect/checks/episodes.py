"""Whole episodes: those that splits share, that are unfinished, or that are there twice."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.checks.passes import Block
from epistore.schemas.episodes import UNFINISHED, Episodes
from epistore.schemas.findings import Finding, capped
from epistore.schemas.source import Source

_PART = re.compile(r"(.*?)(train(?:ing)?|val(?:id|idation)?|test|eval)", re.IGNORECASE)


def _rivals(episodes: Episodes) -> Iterator[tuple[str, str]]:
    """Splits that must share nothing. Masks such as `20_percent` or `better` overlap by design."""
    parts = [match for name in episodes.splits if (match := _PART.fullmatch(name))]
    for first, second in itertools.combinations(parts, 2):
        kinds = {first[2][:2].lower(), second[2][:2].lower()}
        if first[1] == second[1] and len(kinds) == 2 and ("ev" not in kinds or "tr" in kinds):
            yield first[0], second[0]


def shared_by_splits(episodes: Episodes) -> list[Finding]:
    shared = [
        (episode, f"is in both '{first}' and '{second}'.")
        for first, second in _rivals(episodes)
        for episode in np.intersect1d(episodes.splits[first], episodes.splits[second]).tolist()
    ]
    return capped(
        (Finding.at("split_overlap", episodes, n, what, severity="error") for n, what in shared), len(shared)
    )


def unfinished(episodes: Episodes) -> list[Finding]:
    numbers = np.flatnonzero(episodes.endings == UNFINISHED).tolist()
    what = "is unfinished: the log stops in it."
    return capped(
        (Finding.at("unfinished", episodes, n, what, step=int(episodes.lengths[n]) - 1) for n in numbers),
        len(numbers),
    )


class Duplicates:
    """Equal in all of `names`, and in each camera's first and last frame. A pair counts as one."""

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self._source, self.names, self.count = source, list(names), 0
        self._digests = np.zeros((len(source.episodes), 2), np.uint64)
        self._running = xxhash.xxh3_128()

    def see(self, block: Block) -> None:
        parts = [np.ascontiguousarray(block.values[name][block.lead :]).view(np.uint8) for name in self.names]
        rows, (owners, firsts) = np.hstack(parts), np.unique(block.owners[block.lead :], return_index=True)
        for owner, first, stop in zip(
            owners.tolist(), firsts.tolist(), [*firsts[1:].tolist(), None], strict=True
        ):
            if not block.steps[block.lead + first]:
                self._running.reset()
            self._running.update(rows[first:stop].data)
            self._digests[owner] = np.frombuffer(self._running.digest(), np.uint64)

    def findings(self) -> list[Finding]:
        episodes, items = self._source.episodes, domain_of(self._source).groups(self._source)
        firsts = np.unique(items, return_index=True)[1]
        lasts = np.append(firsts[1:], len(items)) - 1
        keys = np.hstack([self._digests[firsts], self._digests[lasts]])
        _, groups, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        seen: dict[tuple[int, int], int] = {}
        pairs = []
        for place in np.flatnonzero((sizes[groups.ravel()] > 1) & (episodes.lengths[firsts] > 1)).tolist():
            episode = int(firsts[place])
            if (
                original := seen.setdefault((groups.ravel()[place], self._frames(episode)), episode)
            ) != episode:
                pairs.append((episode, original))
        rivals = [{name: set(episodes.splits[name].tolist()) for name in own} for own in _rivals(episodes)]
        found = []
        for episode, original in pairs:
            orders = (order for splits in rivals for order in itertools.permutations(splits.items()))
            across = next(
                (
                    f": they are in '{a}' and '{b}'"
                    for (a, ours), (b, theirs) in orders
                    if episode in ours and original in theirs
                ),
                "",
            )
            found.append(
                (
                    not across,
                    episode,
                    f"is the same as episode {episodes.title(original)}{across}.",
                )
            )
        self.count = len(found)
        return capped(
            (Finding.at("duplicate", episodes, n, what) for _, n, what in sorted(found)), len(found)
        )

    def _frames(self, episode: int) -> int:
        source, digest = self._source, xxhash.xxh3_64()
        for name in (name for name, field in source.fields.items() if field.kind == "image"):
            for row in (int(source.episodes.starts[episode]), int(source.episodes.ends[episode]) - 1):
                digest.update(source.read([name], row, row + 1)[name].tobytes())
        return digest.intdigest()
