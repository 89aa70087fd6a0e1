"""Sources at URLs, which are brought to a scratch folder. A store is read in place instead."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

import xxhash
from msgspec.structs import replace

from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.hub import HubFetcher, is_lerobot
from epistore.schemas.errors import DataError, EpistoreError, UsageError
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Origin, Source
from epistore.schemas.wording import choices
from epistore.store.reader import is_store
from epistore.store.remote.client import Entry
from epistore.store.remote.hub import urls as hub_urls
from epistore.store.remote.location import Location, Remote, locate
from epistore.store.writing import atomic


class Download(NamedTuple):
    """What a URL stands for: the objects to copy, which include those that lie beside a named one."""

    url: Remote
    objects: dict[Remote, Entry]


def find_downloads(places: Iterable[Location]) -> list[Download]:
    urls = [url.pinned() for url in places if isinstance(url, Remote)]
    return [Download(url, _objects(url)) for url in urls if not is_store(url)]


def _objects(url: Remote) -> dict[Remote, Entry]:
    found = _matching(url)
    if not found and url.is_hub:
        names = sorted({name.partition("/")[0] for name in url.parent.listing()})
        remedy = choices(url.name, names) if names else "Check the path after the dataset's name."
        raise UsageError("the dataset has no such file or folder.", remedy, file=url)
    if not found:
        remedy = "Check the URL, and that you may read it."
        raise UsageError("there is no such object or prefix.", remedy, file=url)
    if url.is_web and "?" in url.base:  # signed for this one object
        return found
    companions: set[Remote] = set()
    for own in found:
        is_named = own == url or (_is_pattern(url) and own.key.count("/") == url.key.count("/"))
        if is_named:
            companions |= metadata_beside(own)
    found |= {own: entry for own in companions - found.keys() if (entry := own.entry())}
    folders = {str(own.parent) for own in found}  # some tools write an empty object for each folder
    files = [own for own, (size, _) in found.items() if str(own) not in folders and (size or "." in own.name)]
    return {own: found[own] for own in files}


def metadata_beside(url: Remote) -> set[Remote]:
    """Where an object's metadata may lie."""
    return {url.parent / f"{PurePosixPath(url.name).stem}.json", url.parent / "metadata.json"}


def _matching(url: Remote) -> dict[Remote, Entry]:
    """The objects that a pattern matches, the one that is named, or all under a prefix."""
    if _is_pattern(url):
        folder = url.parent
        while _is_pattern(folder):
            folder = folder.parent
        listed = folder.listing()
        return {folder / name: entry for name, entry in listed.items() if _under(folder / name, url)}
    if url.key and (entry := url.entry()) is not None:
        return {url: entry}
    return {url / name: entry for name, entry in url.listing().items()}


def _is_pattern(url: Remote) -> bool:
    return not url.is_web and any(mark in url.key for mark in "*?[")


def _under(own: Remote, pattern: Remote) -> bool:
    """Loosely: the pattern is applied exactly once the objects are on disk."""
    return any(fnmatchcase(own.key, pattern.key.replace("**/", "*") + rest) for rest in ("", "/*"))


class Mirror:
    """`FOLDER/s3/bucket/key` is the copy of `s3://bucket/key`.

    `is_partial` tells whether files that the recipe does not need were left on the hub.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "downloads"
        self._repositories: dict[Path, Remote] = {}  # the root of each on the hub, by its folder here
        self.is_partial = False

    def path(self, url: Remote) -> Path:
        if {"..", "."} & {url.host, *url.key.split("/")} or url.key.startswith("/"):
            raise DataError("this key would lead out of its folder.", "Rename it.", file=str(url))
        if url.is_hub:  # the revision stays out of the names that episodes get from their folders
            revision = quote(url.host.partition("@")[2], safe="")
            return self._folder / f"hf@{revision}" / hub_urls.repository_of(url.host) / url.key
        return self._folder / url.scheme / url.host / url.key

    def fetch(
        self, downloads: Sequence[Download], executor: Executor, progress: Progress, only_for: Recipe | None
    ) -> None:
        """With `only_for`, a LeRobot dataset on the hub is fetched only as far as that recipe needs it.

        Give it only for a single source, since a recipe numbers the episodes of all sources together.
        """
        wanted = {url: entry for download in downloads for url, entry in download.objects.items()}
        items = [(url, entry, self.path(url)) for url, entry in wanted.items()]
        stale = set(self._folder.rglob("*")) - {path for _, _, path in items}
        for path in filter(Path.is_file, stale):
            path.unlink()
        if items := [item for item in items if not item[0].is_hub]:
            executor.expect(len(items) // 4)
            progress.start("Downloading", sum(size for _, (size, _), _ in items), "bytes")
            executor.map(_download, None, items, lambda item, _: progress.advance(item[1][0]))
        hub = HubFetcher(self.path, executor.is_cluster, progress)
        for url, objects in (download for download in downloads if download.url.is_hub):
            root = dataclasses.replace(url, key="")
            self._repositories[self.path(root)] = root
            if only_for is not None and is_lerobot(url, objects, only_for):
                hub.fetch_lerobot(url, objects, only_for)
                self.is_partial = True
            else:
                hub.fetch(objects)

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, _: object, error: object, traceback: object) -> None:
        """Errors name a download by its URL."""
        if isinstance(error, EpistoreError):
            error.file, error.cause, error.remedy = map(self.as_urls, (error.file, error.cause, error.remedy))
            error.details = list(map(self.as_urls, error.details))
            error.sequels = list(map(self.as_urls, error.sequels))

    def holds(self, path: str) -> bool:
        return Path(path).is_relative_to(self._folder)

    def at_hand(self, paths: Iterable[Any]) -> list[Any]:
        return [
            self.path(url) if isinstance(url := locate(p), Remote) and not is_store(url) else p for p in paths
        ]

    def named_by_urls(self, source: Source) -> Source:
        def renamed(entry: Any, *names: str) -> Any:
            return replace(entry, **{name: self.as_urls(getattr(entry, name)) for name in names})

        source.origins = [renamed(self._with_commit(origin), "path") for origin in source.origins]
        account = source.account
        account.notes += [f"{root} is read at commit {root.commit}." for root in self._repositories.values()]
        account.notes[:] = map(self.as_urls, account.notes)
        account.findings[:] = [renamed(finding, "message") for finding in account.findings]
        account.skipped[:] = [renamed(skipped, "file", "reason") for skipped in account.skipped]
        return source

    def _with_commit(self, origin: Origin) -> Origin:
        for folder, root in self._repositories.items():
            if Path(origin.path).is_relative_to(folder):
                return replace(origin, commit=root.commit)
        return origin

    def as_urls(self, value: Any) -> Any:
        """A text, with each copy's path as its URL."""
        if isinstance(value, str):
            for scheme in ("s3", "gs", "https", "http"):
                value = value.replace(f"{self._folder}/{scheme}/", f"{scheme}://")
            for folder in sorted(self._repositories, reverse=True):  # one name may begin with another
                value = value.replace(str(folder), str(self._repositories[folder]))
        return value


def _download(_: None, item: tuple[Remote, Entry, Path]) -> None:
    """A copy's time stands for its object's version, so that one that is whole is not fetched again."""
    url, (size, version), path = item
    stamp = 10**9 + xxhash.xxh32_intdigest(version.encode()) % (1 << 29)
    if path.is_file() and (path.stat().st_size, int(path.stat().st_mtime)) == (size, stamp):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.replacing(path) as partial:
        if tuple(url.ask("download", partial)) != (size, version):
            raise DataError("the source changed during the conversion.", "Convert it again.", file=str(url))
        atomic.flush(partial)
        os.utime(partial, (stamp, stamp))
