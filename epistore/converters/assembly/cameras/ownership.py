"""Which of the clips in a folder belong to which of its logs."""

import os
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from epistore.converters.assembly.cameras.clips import Clip
from epistore.converters.assembly.cameras.finding import clips_in, tokens
from epistore.converters.containers import compression

_LOGS = (".csv", ".tsv", ".parquet", ".arrow", ".feather", ".jsonl", ".ndjson", ".npz", ".pkl", ".pickle")
_DATASETS = (".hdf5", ".h5", ".catalog", ".npy", ".pt")
_MOST_LOOSE = 8  # a folder with more is a collection, such as a folder of downloads
_PLACES = ("videos", "video", "images", "pictures", "frames")  # words for what any camera has


def own_clips(log: Path, job: Path) -> dict[str, Clip]:
    """The clips of a log, by the name of their camera. `job` is any path that no other job has.

    A log that is alone in its folder has them all. One of several has those with its name or its number.
    """
    folder = _Folder.of(log.absolute().parent, job)
    if not folder.clips:
        return {}
    stem = _stem(log.name)
    words, numbers = tokens(stem)
    if folder.is_alone(log):
        return _renamed(folder.clips, {name: _camera_name(name, stem) for name in folder.clips})
    candidates = folder.by_numbers.get(numbers, []) if numbers else list(folder.clips)
    named = [name for name in candidates if stem in name.split("/") or _starts_with(name, stem)]
    rivals = [other for other in folder.stems(log) if other != stem and other.startswith(stem)]
    named = [name for name in named if not any(rival in name for rival in rivals)]
    if not named and numbers and folder.has_one_log_numbered(log, numbers):
        named = candidates
    return _renamed(folder.clips, {name: "_".join(_other_words(name, words)) or "image" for name in named})


def loose_clips(log: Path, job: Path) -> dict[str, Clip]:
    """The few clips that bear the name or number of no log, beside a log that is not one of a series."""
    folder = _Folder.of(log.absolute().parent, job)
    stems = folder.stems(log)
    if folder.is_alone(log) or len(folder.clips) > _MOST_LOOSE or tokens(_stem(log.name))[1]:
        return {}
    return {
        name: clip
        for name, clip in folder.clips.items()
        if not any(stem in name or (own and own == tokens(name)[1]) for stem, own in stems.items())
    }


def _renamed(clips: dict[str, Clip], names: dict[str, str]) -> dict[str, Clip]:
    """Clips that would share a new name keep their old ones."""
    counts = Counter(names.values())
    return {new if counts[new] == 1 else old: clips[old] for old, new in names.items()}


class _Folder:
    """Read once for all its logs, of which there may be thousands."""

    def __init__(self, path: Path) -> None:
        self._names = [name for name in os.listdir(path) if not name.startswith(".")]  # noqa: PTH208
        self._stems: dict[str, dict[str, tuple[Decimal, ...]]] = {}
        self.clips = clips_in(path, _has_log)
        self.by_numbers: dict[tuple[Decimal, ...], list[str]] = {}
        for name in self.clips:
            self.by_numbers.setdefault(tokens(name)[1], []).append(name)

    @staticmethod
    @lru_cache(4)
    def of(path: Path, _job: Path) -> "_Folder":
        return _Folder(path)

    def stems(self, log: Path) -> dict[str, tuple[Decimal, ...]]:
        """The logs that have this one's suffix, with the numbers in their names."""
        suffix = log.name.removeprefix(_stem(log.name))
        if suffix not in self._stems:
            stems = {_stem(name) for name in self._names if name == _stem(name) + suffix}
            self._stems[suffix] = {stem: tokens(stem)[1] for stem in stems - {"meta", "metadata", "config"}}
        return self._stems[suffix]

    def is_alone(self, log: Path) -> bool:
        """Whether the folder has no log of another name, in this format or another."""
        if len(self.stems(log)) != 1:
            return False
        return not _has_log(name for name in self._names if _stem(name) != _stem(log.name))

    def has_one_log_numbered(self, log: Path, numbers: tuple[Decimal, ...]) -> bool:
        return list(self.stems(log).values()).count(numbers) == 1


def _stem(name: str) -> str:
    path = Path(name)
    return Path(path.stem).stem if path.suffix.lower() in compression.SUFFIXES else path.stem


def _has_log(names: Iterable[str]) -> bool:
    return any(name.removeprefix(_stem(name)).lower().startswith(_LOGS + _DATASETS) for name in names)


def _starts_with(name: str, stem: str) -> bool:
    return any(part.startswith((f"{stem}_", f"{stem}-", f"{stem}.")) for part in name.split("/"))


def _camera_name(name: str, stem: str) -> str:
    """Without the log's name, so that the logs of several folders agree on it."""
    if stem in name.split("/") or _starts_with(name, stem):
        return "_".join(_other_words(name.replace(stem, "", 1), ())) or "image"
    return name


def _other_words(name: str, own: Iterable[str]) -> list[str]:
    return [word for word in tokens(name)[0] if word not in (*own, *_PLACES)]
