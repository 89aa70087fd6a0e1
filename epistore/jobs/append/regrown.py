"""Sources that grew in place: which of their episodes the store has, and whether those are as they were."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from epistore.jobs.append.growing import beside_store
from epistore.jobs.transforms.base import Forwarding
from epistore.jobs.transforms.excerpts import select
from epistore.prep.blocks import blocks
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Ints
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing
from epistore.store.codecs.base import differing
from epistore.store.codecs.registry import CODECS
from epistore.store.reader import Store

# By the path of each source that has changed, the store's episodes from it.
Taken = Mapping[str, Ints]


class NothingNew(DataError):
    """The sources that changed have only the episodes that the store has."""


def refusal(paths: list[str], reason: str) -> DataError:
    """The error for sources whose change cannot be appended."""
    return DataError(
        f"{listing(paths, 3)} has changed since the store took it, and {reason}.",
        "Stored episodes are never replaced. Put new episodes into a file or folder of their own, and "
        "append only that. Or convert all sources again with --overwrite, which draws the splits anew.",
    )


def episodes_from(source: Source, path: str) -> Ints:
    """The positions of the episodes of one file or folder."""
    origins = [number for number, origin in enumerate(source.origins) if origin.path == path]
    return np.flatnonzero(np.isin(source.episodes.origins, origins))


def twins(store: Store, stored: Ints, source: Source, own: Ints) -> dict[int, int]:
    """For each of `stored` that has one, the episode among `own` that has its name."""
    by_name = _by_name(source, own)
    return {episode: by_name[key] for key, episode in _by_name(store, stored).items() if key in by_name}


def _by_name(source: Source, chosen: Ints) -> dict[tuple[str, int], int]:
    """Episodes that share a name are told apart by their order."""
    seen: Counter[str] = Counter()
    episodes = {}
    for episode in chosen.tolist():
        name = source.episodes.names[episode]
        episodes[name, seen[name]] = episode
        seen[name] += 1
    return episodes


def without_stored(store: Store, source: Source, taken: Taken) -> Source:
    """Raises unless each episode that the store took is still in its source, with the same values."""
    read = {origin.path for origin in source.origins}  # --skip-bad may have passed over some
    known: list[int] = []
    notes = []
    for path, stored in taken.items():
        if path not in read or not len(stored):
            continue
        pairs = twins(store, stored, source, episodes_from(source, path))
        if gone := [store.episodes.names[episode] for episode in stored.tolist() if episode not in pairs]:
            raise refusal([path], f"no longer gives {listing(gone, 3)}")
        both = beside_store(store, source)
        before, now = select(both, stored), select(both, len(store) + np.array(list(pairs.values())))
        if difference := next(_differences(store, before, now), None):
            episode, what = difference
            raise refusal([path], f"its episode {before.episodes.names[episode]} differs in {what}")
        known += pairs.values()
        notes.append(f"{path} has changed, but not in the {counted(len(stored), 'episode')} that were taken.")
    if not known:
        return source
    fresh = np.setdiff1d(np.arange(len(source.episodes)), known)
    if not len(fresh):
        raise NothingNew(" ".join(notes), leaves_nothing=True)
    result = _renumbered(select(source, fresh), np.sort(source.episodes.numbers[known]))
    result.account.notes += notes
    return result


def _renumbered(source: Source, gone: Ints) -> Source:
    """The numbers of stored episodes are closed up, or findings would count those episodes twice."""
    result, numbers = Forwarding(source), source.episodes.numbers
    result.episodes = source.episodes.replace(
        numbers=numbers - gone.searchsorted(numbers), numbered=source.episodes.numbered - len(gone)
    )
    result.account.findings = [
        own
        if own.episode is None
        else replace(own, episode=own.episode - int(gone.searchsorted(own.episode)))
        for own in source.account.findings
    ]
    return result


def _differences(store: Store, before: Source, now: Source) -> Iterator[tuple[int, str]]:
    """Episodes and what differs in them, with the quickest comparisons first."""
    old, new, everyone = before.episodes, now.episodes, np.arange(len(before.episodes))
    columns: dict[str, tuple[Any, Any]] = {
        "length": (old.lengths, new.lengths),
        "ending": (old.endings, new.endings),
        "task": (old.tasks, new.tasks),
        **{name: (old.label(name), new.label(name)) for name in (*old.labels, *new.labels)},
        "attributes": (_attributes(before, len(old)), _attributes(now, len(old))),
    }
    for what, (ours, theirs) in columns.items():
        yield from ((episode, what) for episode in range(len(old)) if ours[episode] != theirs[episode])
    for name in before.episode_fields:
        differs = differing(before.read_episode_field(name, everyone), now.read_episode_field(name, everyone))
        yield from ((episode, name) for episode in everyone[differs].tolist())
    for names in now.read_groups(list(now.fields)):
        for start, stop in blocks(0, old.steps, sum(now.fields[name].row_bytes for name in names)):
            stored, given = before.read(names, start, stop), now.read(names, start, stop)
            for name in names:
                rows = start + np.flatnonzero(differing_rows(store, now, name, stored[name], given[name]))
                for episode, step in map(old.locate, rows.tolist()):
                    yield episode, f"{name} at step {step}"
    for name in old.finals.keys() & new.finals.keys():
        have = everyone[old.finals[name] & new.finals[name]]
        for start, stop in blocks(0, len(have), now.fields[name].row_bytes):
            some = have[start:stop]
            differs = differing_rows(
                store, now, name, before.read_final(name, some), now.read_final(name, some)
            )
            yield from ((episode, f"the final {name}") for episode in some[differs].tolist())


def differing_rows(store: Store, now: Source, name: str, stored: Array, given: Array) -> Array:
    """Frames that were stored with a loss are compared as `verify --against` does."""
    manifest = store.manifest
    name = manifest.next_fields.get(name, name)
    if name not in manifest.encodings:
        return differing(stored, given)
    return CODECS[manifest.encodings[name]].of(now.fields[name], manifest.recipe).compare(stored, given)[0]


def _attributes(source: Source, count: int) -> list[dict[str, Any]]:
    return [source.attributes(episode) for episode in range(count)]
