"""A store against its sources, read with the same recipe."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from epistore.jobs.blocks import blocks
from epistore.jobs.convert.plan import make_plan
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.findings import Finding, capped
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.store.arrays.next_observations import differing
from epistore.store.codecs import coders
from epistore.store.reader import Store

JPEG_ERROR = 1.0  # mean levels of 255 between a stored frame and the source's, encoded the same way


class Comparison:
    """`image_errors` has, for each lossy field, the largest mean error of a frame against the source."""

    def __init__(self, store: Store, source: Source, progress: Progress) -> None:
        self._store, self._source, self._progress = store, source, progress
        self._plan = make_plan(source, store.manifest.recipe, Path())
        self.image_errors: dict[str, float] = {}

    def run(self) -> list[Finding]:
        found = [Finding("differs", "error", problem) for problem in self._outlines()] or list(self._values())
        return capped(found, len(found))

    def _outlines(self) -> Iterator[str]:
        store, source = self._store, self._source
        ours, theirs = store.episodes, source.episodes
        if len(ours) != len(theirs):
            yield f"The store has {len(ours):,} episodes, and the sources {len(theirs):,}."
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
                own, other = (
                    f"{f.dtype} {f.shape}" if (f := side.get(name)) else "absent" for side in (stored, given)
                )
                if own != other:
                    yield f"{name} is {own} in the store, and {other} in the sources."
        for name, present in theirs.finals.items():
            if (present & ~store.has_final(name)).any():
                yield f"The store lacks final rows of {name} that the sources have."

    def _values(self) -> Iterator[Finding]:
        store, source, episodes = self._store, self._source, self._store.episodes
        self._progress.start(
            "Comparing", store.steps * sum(f.row_bytes for f in source.fields.values()), "bytes"
        )
        for names in source.read_groups(list(source.fields)):
            size, wrong = sum(source.fields[name].row_bytes for name in names), dict[tuple[str, int], int]()
            for start, stop in blocks(0, store.steps, size):
                ours, theirs = store.read(names, start, stop), source.read(names, start, stop)
                for name in names:
                    rows = start + np.flatnonzero(
                        self._differing(source.fields[name], ours[name], theirs[name])
                    )
                    for row in rows[
                        np.unique(episodes.ends.searchsorted(rows, "right"), return_index=True)[1]
                    ].tolist():
                        episode, step = episodes.locate(row)
                        wrong.setdefault((name, episode), step)
                self._progress.advance((stop - start) * size)
            for (name, episode), step in wrong.items():
                yield Finding.at(
                    "differs",
                    episodes,
                    episode,
                    f"has another {name} in the source at step {step}.",
                    name,
                    step,
                    "error",
                )
        for name, present in source.episodes.finals.items():
            yield from self._by_episode(
                source.fields[name], np.flatnonzero(present), lambda side: side.read_final
            )
        for field in source.episode_fields.values():
            yield from self._by_episode(field, np.arange(len(store)), lambda side: side.read_episode_field)
        for episode in range(len(store)):
            if store.attributes(episode) != source.attributes(episode):
                yield Finding.at(
                    "differs", episodes, episode, "has other attributes in the source.", severity="error"
                )

    def _by_episode(
        self, field: Field, numbers: Ints, reader: Callable[[Source], Callable[[str, Ints], Array]]
    ) -> Iterator[Finding]:
        for start, stop in blocks(0, len(numbers), field.row_bytes):
            ours, theirs = (
                reader(side)(field.name, numbers[start:stop]) for side in (self._store, self._source)
            )
            for episode in numbers[start:stop][self._differing(field, ours, theirs)].tolist():
                what = f"has another {field.name} in the source, beside its steps."
                yield Finding.at("differs", self._store.episodes, episode, what, field.name, severity="error")

    def _differing(self, field: Field, ours: Array, theirs: Array) -> Array:
        differs, name = differing(ours, theirs), self._store.manifest.next_fields.get(field.name, field.name)
        if self._store.manifest.encodings.get(name) != "jpeg" or not differs.any():
            return differs
        encode = coders.encoder("jpeg", ours.dtype, self._plan.jpeg(name))
        decode = coders.decoder("jpeg", field.shape)
        for row in np.flatnonzero(differs).tolist():
            error, expected = partial(_mean_error, ours[row]), np.empty(field.shape, np.uint8)
            decode(encode(np.ascontiguousarray(theirs[row])), expected.reshape(-1).data)
            differs[row] = error(expected) > JPEG_ERROR
            self.image_errors[name] = max(self.image_errors.get(name, 0), error(theirs[row]))
        return differs


def _mean_error(first: Array, second: Array) -> float:
    return float((np.maximum(first, second) - np.minimum(first, second)).mean())
