"""Which sources a store has already: at their old place, or as a copy."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from epistore.converters.formats.parts.bundles import Bundle
from epistore.jobs.append.companions import companions_of, counterpart
from epistore.jobs.convert.reuse.identity import (
    Conversion,
    Stamp,
    content_digest,
    place_of,
    sample_digest,
    stamps_of,
    with_digests,
)
from epistore.jobs.inputs.discover import Input, files_of, is_pattern
from epistore.jobs.inputs.downloads import Download
from epistore.schemas.fields import Ints
from epistore.store.reader import Store

# "alike" is the verdict on a large file with new times, of which only a sample can be compared.
Verdict = Literal["same", "copy", "alike", "changed"]


class Entry(NamedTuple):
    """An input of the store. Batch 0 is its conversion, and each append is another."""

    batch: int
    position: int
    name: str
    stamp: Stamp


class Match(NamedTuple):
    verdict: Verdict
    entry: Entry


class Ledger:
    """A store's record of its inputs. Bytes are read only where sizes agree and times do not tell."""

    def __init__(self, store: Store) -> None:
        self.store, self.root = store, store.files.root
        self._job = Conversion.of_store(store) or Conversion(store.manifest.recipe, {})
        self._by_name: dict[str, Entry] = {}
        self._versions: dict[str, list[Entry]] = defaultdict(list)
        self._by_size: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._entries():
            self._by_name[entry.name] = entry
            self._versions[entry.name].append(entry)
            self._by_size[entry.stamp.size].append(entry)
        self._beside_by_size: dict[int, list[str]] = defaultdict(list)
        for name, stamp in self._job.beside.items():
            self._beside_by_size[stamp.size].append(name)
        self._companions = cache(self._stamps_beside)
        self._content, self._sample = cache(content_digest), cache(sample_digest)
        self._fingerprints = {origin.fingerprint for origin in store.origins}
        self._skipped = {PurePath(own.file).name for own in store.manifest.skipped if own.episode is None}

    def was_skipped(self, entry: Entry) -> bool:
        """Whether `--skip-bad` passed over the whole input."""
        return PurePath(entry.name).name in self._skipped and entry.stamp.version not in self._fingerprints

    def versions(self, entry: Entry) -> list[Entry]:
        """Each time that an input was read as a source of its own, and not as a part of one."""
        return [own for own in self._versions[entry.name] if own.stamp.version in self._fingerprints]

    def episodes_from(self, entry: Entry) -> Ints:
        """The stored episodes of an input, from all its versions. Names tell look-alikes apart."""
        versions, origins = {own.stamp.version for own in self.versions(entry)}, self.store.origins
        alike = [number for number, origin in enumerate(origins) if origin.fingerprint in versions]
        named = [n for n in alike if PurePath(origins[n].path).name == PurePath(entry.name).name]
        named_versions = {origins[n].fingerprint for n in named}
        unnamed = [n for n in alike if origins[n].fingerprint not in named_versions]
        return np.flatnonzero(np.isin(self.store.episodes.origins, named + unnamed))

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def _entries(self) -> Iterator[Entry]:
        for batch, stamps in enumerate([self._job.inputs, *self._job.appended]):
            for position, (name, stamp) in enumerate(stamps.items()):
                yield Entry(batch, position, name, stamp)

    def match(self, given: Input, recording: tuple[Input, ...]) -> Match | None:
        """None for an input that is new. `recording` has it, and the inputs that may be joined to it."""
        ((name, stamp),) = stamps_of([given.path], self.root).items()
        if entry := self._by_name.get(name):
            verdict = (
                "same" if stamp.version == entry.stamp.version else self._compare(given.path, stamp, entry)
            )
            if verdict is not None:
                return Match("same" if verdict == "copy" else verdict, entry)
            has_no_origin = given.bundle or not entry.stamp.size  # a part of a recording, or a store
            # One that never gave episodes may have been mended, and is new.
            if self.versions(entry) or (has_no_origin and not self.was_skipped(entry)):
                return Match("changed", entry)
        for entry in self._by_size[stamp.size]:
            verdict = self._compare(given.path, stamp, entry) if entry.name != name else None
            if verdict and (beside := self._compare_companions(name, recording, entry)):
                return Match("alike" if beside == "alike" else verdict, entry)
        return self._match_origin(given.path, stamp)

    def _compare_companions(self, name: str, recording: tuple[Input, ...], entry: Entry) -> Verdict | None:
        """Two logs may well be equal, as when nobody touched the controls, and have other videos."""
        if not self._job.beside or not entry.stamp.size or self.was_skipped(entry):
            return "copy"
        if (companions := self._companions(recording)) is None:
            return None
        result: Verdict = "copy"
        for companion, stamp in companions.items():
            own = counterpart(companion, name, entry.name)
            candidates = [own] if own in self._job.beside else self._beside_by_size[stamp.size]
            verdicts = (self._compare_companion(companion, stamp, other) for other in candidates)
            verdict = next(filter(None, verdicts), None)
            if verdict is None:
                return None
            if verdict == "alike":
                result = verdict
        return result

    def _stamps_beside(self, recording: Sequence[Input]) -> dict[str, Stamp] | None:
        paths = companions_of(recording, self.store.manifest.recipe)
        if paths is None:
            return None
        stamps = Conversion(self._job.recipe, {}).with_companions(paths, self.root).beside
        return {name: stamp for name, stamp in stamps.items() if stamp.size}

    def _compare_companion(self, name: str, stamp: Stamp, other: str) -> Verdict | None:
        """Its log is known to be equal, so a companion need not have the name of the recorded one."""
        entry = Entry(0, 0, other, self._job.beside[other])
        if name == other and stamp.version == entry.stamp.version:
            return "copy"
        return self._compare(place_of(name, self.root), stamp, entry, needs_name=False)

    def _compare(self, path: Any, stamp: Stamp, entry: Entry, needs_name: bool = True) -> Verdict | None:
        recorded = entry.stamp
        if stamp.size != recorded.size:
            return None
        if not stamp.size:  # a store, whose version is its id
            return "copy" if stamp.version == recorded.version else None
        if recorded.content:
            return "copy" if recorded.content == self._content(path) else None
        if recorded.sample and recorded.sample != self._sample(path):
            return None
        if original := self._untouched(entry):
            return "copy" if _same_bytes(path, original) else None
        has_its_name = not needs_name or PurePath(entry.name).name == path.resolve().name
        if has_its_name and stamp.version == recorded.version:
            return "copy"
        return "alike" if has_its_name and recorded.sample else None

    def _match_origin(self, path: Any, stamp: Stamp) -> Match | None:
        """Only its origins tell the sources of a store that was made from other stores, or by a function."""
        is_from_stores = any(entry.batch == 0 for entry in self._by_size[0])
        if (self._job.inputs and not is_from_stores) or self._is_recorded(stamp):
            return None
        wanted = stamp.size, stamp.version, path.name
        for origin in self.store.origins:
            if (origin.size, origin.fingerprint, PurePath(origin.path).name) == wanted:
                return Match("same", Entry(0, 0, origin.path, stamp))
        return None

    def _is_recorded(self, stamp: Stamp) -> bool:
        return any(entry.stamp.version == stamp.version for entry in self._by_size[stamp.size])

    def _untouched(self, entry: Entry) -> Path | None:
        """An input's place, if it is still there as it was read."""
        place = place_of(entry.name, self.root)
        if not isinstance(place, Path):
            return None
        (now,) = stamps_of([place], self.root).values()
        return place if now.version == entry.stamp.version else None

    def has_joined(self, bundle: Bundle) -> bool:
        """Whether the store took a bundle's files as the parts of one recording, and not one by one."""
        files = [file for part in bundle.data for file in part.files]
        entries = [self._by_name.get(name) for name in stamps_of(files, self.root)]
        taken = [entry for entry in entries if entry and not self.was_skipped(entry)]
        return not all(entry.stamp.version in self._fingerprints for entry in taken)

    def match_objects(self, download: Download) -> dict[Any, Match]:
        """Those of a URL's objects that the store knows, which is by their URLs alone."""
        matches = {}
        for url, (size, version) in download.objects.items():
            if entry := self._by_name.get(str(url)):
                is_same = (size, version) == (entry.stamp.size, entry.stamp.version)
                matches[url] = Match("same" if is_same else "changed", entry)
        return matches

    def changed_companions(self) -> list[str]:
        """Files that were read beside the inputs, such as videos and metadata, and that are others today."""
        changed = []
        for name, stamp in self._job.beside.items():
            place = place_of(name, self.root)
            if isinstance(place, Path) and place.is_file() and stamp.size:
                (now,) = stamps_of([place], self.root).values()
                if now.version != stamp.version and not self._compare(place, now, Entry(0, 0, name, stamp)):
                    changed.append(name)
        return changed

    def after(self, job: Conversion | None) -> Conversion:
        """The record with one more append, whose inputs are hashed whole."""
        job = job or Conversion(self._job.recipe, {})
        (itself,) = stamps_of([self.root], self.root)
        inputs = {name: stamp for name, stamp in job.inputs.items() if name != itself}
        return replace(
            self._job,
            beside=self._job.beside | with_digests(job.beside, self.root, whole=False),
            appended=[*self._job.appended, with_digests(inputs, self.root, whole=True)],
        )


def _same_bytes(first: Path, second: Path) -> bool:
    names = [name for name, _ in files_of(first)]
    if names != [name for name, _ in files_of(second)]:
        return False
    if is_pattern(first):
        first, second = first.parent, second.parent
    return all(filecmp.cmp(first / name, second / name, shallow=False) for name in names)
