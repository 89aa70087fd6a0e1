"""A store against its sources, read with the same recipe."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from epistore.prep.blocks import blocks
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.findings import Finding, capped
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.wording import counted
from epistore.store.codecs.base import differing
from epistore.store.codecs.registry import CODECS
from epistore.store.reader import Store

_Reader = Callable[[str, Ints], Array]


class Comparison:
    """`image_errors` has, for each lossy field, the largest mean error of a frame against the source."""

    def __init__(self, store: Store, source: Source, progress: Progress) -> None:
        self._store, self._source, self._progress = store, source, progress
        self.image_errors: dict[str, float] = {}

    def run(self) -> list[Finding]:
        found = [Finding("differs", "error", problem) for problem in self._outlines()] or list(self._values())
        return capped(found, len(found))

    def _outlines(self) -> Iterator[str]:
        store, source = self._store, self._source
        ours, theirs = store.episodes, source.episodes
        if len(ours) != len(theirs):
            yield f"The store has {counted(len(ours), 'episode')}, and the sources {len(theirs):,}."
            return
        columns: dict[str, tuple[Any, Any]] = {
            "length": (ours.lengths, theirs.lengths),
            "name": (ours.names, theirs.names),
            "ending": (ours.endings, theirs.endings),
            "task": (ours.tasks, theirs.tasks),
        }
        labels = {name: (ours.label(name), theirs.label(name)) for name in (*ours.labels, *theirs.labels)}
        for what, sides in (*columns.items(), *labels.items()):
            for n, (own, other) in enumerate(zip(*sides, strict=True)):
                if own != other:
                    yield f"The {what} of episode {n} is {own}, but {other} in the sources."
                    break
        for name in ours.splits.keys() | theirs.splits.keys():
            if not np.array_equal(ours.splits.get(name, [-1]), theirs.splits.get(name, [-1])):
                yield f"The split '{name}' has other episodes in the sources."
        for stored, given in ((store.fields, source.fields), (store.episode_fields, source.episode_fields)):
            for name in sorted((stored.keys() - {"rtg"}) | given.keys()):
                own, other = _form(stored.get(name)), _form(given.get(name))
                if own != other:
                    yield f"{name} is {own} in the store, and {other} in the sources."
        for name, present in theirs.finals.items():
            if (present & ~store.has_final(name)).any():
                yield f"The store lacks final rows of {name} that the sources have."

    def _values(self) -> Iterator[Finding]:
        store, source = self._store, self._source
        row_bytes = sum(field.row_bytes for field in source.fields.values())
        self._progress.start("Comparing", store.steps * row_bytes, "bytes")
        for names in source.read_groups(list(source.fields)):
            for (name, episode), step in self._first_differences(names).items():
                yield self._finding(episode, f"has another {name} in the source at step {step}.", name, step)
        for name, present in source.episodes.finals.items():
            numbers = np.flatnonzero(present)
            yield from self._by_episode(source.fields[name], numbers, store.read_final, source.read_final)
        for field in source.episode_fields.values():
            numbers = np.arange(len(store))
            yield from self._by_episode(field, numbers, store.read_episode_field, source.read_episode_field)
        for episode in range(len(store)):
            if store.attributes(episode) != source.attributes(episode):
                yield self._finding(episode, "has other attributes in the source.")

    def _first_differences(self, names: tuple[str, ...]) -> dict[tuple[str, int], int]:
        """By field and episode, the first step that differs."""
        store, source, episodes = self._store, self._source, self._store.episodes
        size = sum(source.fields[name].row_bytes for name in names)
        steps: dict[tuple[str, int], int] = {}
        for start, stop in blocks(0, store.steps, size):
            ours, theirs = store.read(names, start, stop), source.read(names, start, stop)
            for name in names:
                rows = start + np.flatnonzero(self._differing(name, ours[name], theirs[name]))
                _, firsts = np.unique(episodes.ends.searchsorted(rows, "right"), return_index=True)
                for episode, step in map(episodes.locate, rows[firsts].tolist()):
                    steps.setdefault((name, episode), step)
            self._progress.advance((stop - start) * size)
        return steps

    def _by_episode(self, field: Field, numbers: Ints, ours: _Reader, theirs: _Reader) -> Iterator[Finding]:
        name = field.name
        for start, stop in blocks(0, len(numbers), field.row_bytes):
            some = numbers[start:stop]
            for episode in some[self._differing(name, ours(name, some), theirs(name, some))].tolist():
                yield self._finding(episode, f"has another {name} in the source, beside its steps.", name)

    def _differing(self, name: str, ours: Array, theirs: Array) -> Array:
        manifest = self._store.manifest
        name = manifest.next_fields.get(name, name)
        if name not in manifest.encodings or name not in self._source.fields:
            return differing(ours, theirs)
        codec = CODECS[manifest.encodings[name]].of(self._source.fields[name], manifest.recipe)
        differs, error = codec.compare(ours, theirs)
        if error is not None:
            self.image_errors[name] = max(self.image_errors.get(name, 0), error)
        return differs

    def _finding(self, episode: int, what: str, name: str | None = None, step: int | None = None) -> Finding:
        return Finding.at("differs", self._store.episodes, episode, what, name, step, "error")


def _form(field: Field | None) -> str:
    return f"{field.dtype} {field.shape}" if field else "absent"
