"""Whole episodes: those that splits share, that are unfinished, or that are there twice."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from epistore.jobs.domains import domain_of
from epistore.jobs.inspect.checks.passes import Block, Places
from epistore.schemas.episodes import UNFINISHED, Episodes
from epistore.schemas.findings import Finding, capped
from epistore.schemas.source import Source

_PART = re.compile(r"(?P<prefix>.*?)(?P<use>train(?:ing)?|val(?:id|idation)?|test|eval)", re.IGNORECASE)


def _rivals(episodes: Episodes) -> Iterator[tuple[str, str]]:
    """Splits that must share nothing. Masks such as `20_percent` or `better` overlap by design."""
    parts = [match for name in episodes.splits if (match := _PART.fullmatch(name))]
    for first, second in itertools.combinations(parts, 2):
        uses = {first["use"][:2].lower(), second["use"][:2].lower()}
        may_be_the_same = len(uses) == 1 or ("ev" in uses and "tr" not in uses)  # `eval` may be `valid`
        if first["prefix"] == second["prefix"] and not may_be_the_same:
            yield first.string, second.string


def shared_by_splits(episodes: Episodes) -> list[Finding]:
    places = Places("split_overlap", episodes, "error")
    for first, second in _rivals(episodes):
        for episode in np.intersect1d(episodes.splits[first], episodes.splits[second]).tolist():
            places.add(episode, f"is in both '{first}' and '{second}'.")
    return places.findings()


def unfinished(episodes: Episodes) -> list[Finding]:
    places = Places("unfinished", episodes)
    for episode in np.flatnonzero(episodes.endings == UNFINISHED).tolist():
        places.add(episode, "is unfinished: the log stops in it.", step=int(episodes.lengths[episode]) - 1)
    return places.findings()


class Duplicates:
    """Equal in all of `names`, and in each camera's first and last frame. A pair counts as one."""

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self._source = source
        self.names = list(names)
        self.count = 0
        self._digests = np.zeros((len(source.episodes), 2), np.uint64)
        self._running = xxhash.xxh3_128()

    def see(self, block: Block) -> None:
        parts = [np.ascontiguousarray(block.values[name][block.lead :]).view(np.uint8) for name in self.names]
        rows = np.hstack(parts)
        owners, firsts = np.unique(block.owners[block.lead :], return_index=True)
        stops = [*firsts[1:].tolist(), len(rows)]
        for owner, first, stop in zip(owners.tolist(), firsts.tolist(), stops, strict=True):
            if block.steps[block.lead + first] == 0:
                self._running.reset()
            self._running.update(rows[first:stop].data)
            self._digests[owner] = np.frombuffer(self._running.digest(), np.uint64)

    def findings(self) -> list[Finding]:
        """Copies across splits come first, since they spoil a validation."""
        episodes = self._source.episodes
        orders = [order for names in _rivals(episodes) for order in (names, names[::-1])]
        members = {name: set(episodes.splits[name].tolist()) for name, _ in orders}
        across, within = [], []
        for copy, original in self._copies():
            what = f"is the same as episode {episodes.title(original)}"
            splits = [f"'{a}' and '{b}'" for a, b in orders if copy in members[a] and original in members[b]]
            if splits:
                across.append((copy, f"{what}: they are in {splits[0]}."))
            else:
                within.append((copy, f"{what}."))
        self.count = len(across) + len(within)
        return capped((Finding.at("duplicate", episodes, *place) for place in across + within), self.count)

    def _copies(self) -> Iterator[tuple[int, int]]:
        """Each episode that repeats an earlier one, with that one. A pair goes by its first side."""
        groups = domain_of(self._source).groups(self._source)
        firsts = np.unique(groups, return_index=True)[1]
        lasts = np.append(firsts[1:], len(groups)) - 1
        digests = np.hstack([self._digests[firsts], self._digests[lasts]])
        _, kinds, sizes = np.unique(digests, axis=0, return_inverse=True, return_counts=True)
        kinds = kinds.ravel()
        is_suspect = (sizes[kinds] > 1) & (self._source.episodes.lengths[firsts] > 1)
        originals: dict[tuple[int, int], int] = {}
        for episode, kind in zip(firsts[is_suspect].tolist(), kinds[is_suspect].tolist(), strict=True):
            original = originals.setdefault((kind, self._digest_of_frames(episode)), episode)
            if original != episode:
                yield episode, original

    def _digest_of_frames(self, episode: int) -> int:
        source, digest = self._source, xxhash.xxh3_64()
        for name in (name for name, field in source.fields.items() if field.kind == "image"):
            for row in (int(source.episodes.starts[episode]), int(source.episodes.ends[episode]) - 1):
                digest.update(source.read([name], row, row + 1)[name].tobytes())
        return digest.intdigest()
