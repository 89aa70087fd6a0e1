"""Finding each log, with the metadata and the video that belong to it."""

import os
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from epistore.converters.containers.media.video import SUFFIXES as VIDEOS
from epistore.schemas.wording import natural_key

TABLES = (".parquet", ".csv", ".tsv")
_CHUNK_TABLES = {"processed": "actions_processed.parquet", "raw": "actions_raw.parquet"}
_METADATA = "metadata.json"


class LogFile(NamedTuple):
    """`label` is the table's path as the user knows it. `videos` lie beside it."""

    table: str
    label: str
    name: str
    metadata: str | None
    videos: tuple[str, ...]
    is_chunk: bool


class Listing:
    """The names of a folder's files, arranged so that finding a log's own takes no pass over them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)
        self.tables = sorted((name for name in self.names if name.lower().endswith(TABLES)), key=natural_key)
        self.all_videos = sorted(name for name in self.names if name.lower().endswith(VIDEOS))
        self.videos: dict[str, list[str]] = {}  # by stem
        for name in self.all_videos:
            self.videos.setdefault(name.rpartition(".")[0], []).append(name)


def listed(folder: Path) -> Listing:
    return _listed(folder.absolute(), folder.stat().st_mtime_ns)


@lru_cache(4)
def _listed(folder: Path, _changed: int) -> Listing:
    return Listing(path.name for path in folder.iterdir())


def holds_chunks(folder: Path | str, depth: int = 2) -> bool:
    """Whether a folder is a chunk, a video's chunks, or a shard of videos. It looks at a few entries only."""
    with os.scandir(folder) as entries:
        some = [entry for entry in islice(entries, 64) if not entry.name.startswith(".")]
    if any(entry.name in _CHUNK_TABLES.values() for entry in some):
        return True
    folders = [entry.path for entry in some if entry.is_dir()]
    if any(entry.name.lower().endswith((*TABLES, ".tar.gz", ".tgz", ".tar")) for entry in some):
        return False  # other logs lie here too, so each entry is taken by itself
    return depth > 0 and any(holds_chunks(inner, depth - 1) for inner in folders[:4])


def single_log(path: Path) -> LogFile:
    log = _loose(str(path.parent), str(path.parent), path.name, listed(path.parent))
    return log._replace(table=str(path), label=str(path))


def find_logs(
    folder: str, label: str, table: str, others: list[str], seen: set[tuple[int, int]]
) -> list[LogFile]:
    """The logs under a folder, in natural order. Files that belong to none go into `others`."""
    with os.scandir(folder) as found:
        entries = [entry for entry in found if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    names, logs = sorted(entry.name for entry in entries if not entry.is_dir()), []
    tables = [name for name in _CHUNK_TABLES.values() if name in names]
    if tables or (_METADATA in names and "_chunk_" in label.rpartition("/")[2] and len(names) == 1):
        chosen = _CHUNK_TABLES["raw"] if table == "raw" or not tables else tables[0]
        metadata = f"{folder}/{_METADATA}" if _METADATA in names else None
        videos = tuple(f"{folder}/{name}" for name in names if name.lower().endswith(VIDEOS))
        name = Path(label).resolve().name if label.endswith(".") else label.rpartition("/")[2]
        logs.append(LogFile(f"{folder}/{chosen}", f"{label}/{chosen}", name, metadata, videos, True))
        others += [
            f"{label}/{n}" for n in names if n not in (*tables, _METADATA) and not n.lower().endswith(VIDEOS)
        ]
    else:
        listing = Listing(names)
        logs += [_loose(folder, label, name, listing) for name in listing.tables]
        used = {path for log in logs for path in (log.table, log.metadata, *log.videos)}
        others += [f"{label}/{name}" for name in names if f"{folder}/{name}" not in used]
    for entry in sorted((entry for entry in entries if entry.is_dir()), key=lambda e: natural_key(e.name)):
        if entry.is_symlink():  # which may lead back up
            if (identity := (entry.stat().st_dev, entry.stat().st_ino)) in seen:
                continue
            seen.add(identity)
        logs += find_logs(entry.path, f"{label}/{entry.name}", table, others, seen)
    return logs


def _loose(folder: str, label: str, name: str, listing: Listing) -> LogFile:
    """What shares a log's name belongs to it, and so does anything in a folder with no other log."""
    stem, is_chunk = Path(name.removesuffix(".gz")).stem, name in _CHUNK_TABLES.values()
    is_alone = is_chunk or len(listing.tables) <= 1
    videos = listing.videos.get(stem, [])
    if not videos and is_alone and len(listing.all_videos) == 1:
        videos = listing.all_videos
    candidates = [f"{stem}.json", _METADATA] if is_alone else [f"{stem}.json"]
    metadata = next((f"{folder}/{n}" for n in candidates if n in listing.names), None)
    episode = Path(label).resolve().name if is_chunk else stem
    paths = tuple(f"{folder}/{video}" for video in videos)
    return LogFile(f"{folder}/{name}", f"{label}/{name}", episode, metadata, paths, is_chunk)
