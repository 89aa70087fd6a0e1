"""The videos, and the runs of numbered pictures, that a folder holds."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path, PurePosixPath

from epistore.converters.assembly.cameras.clips import PICTURE_SUFFIXES, Clip, PictureFiles, VideoFile
from epistore.converters.containers.media import video

FRAME_SUFFIXES = PICTURE_SUFFIXES + video.SUFFIXES
_DEPTH = 3  # folders below the one that is searched
# The digit in `cam0_017` belongs to the camera's name.
_TOKEN = re.compile(
    r"(?P<word>(?:camera|cam|view)[_-]?\d(?=[^\d.])|[^\W\d_]+)|(?P<number>\d+(?:\.\d+)?)", re.I
)
_PLOT = re.compile(r"(?<![a-z])(plot|fig|figure|chart|graph|curve|loss|logo|icon|hist)s?(?![a-z])", re.I)


def tokens(name: str) -> tuple[tuple[str, ...], tuple[Decimal, ...]]:
    """The words and the numbers of a name."""
    found = list(_TOKEN.finditer(name))
    words = tuple(match["word"] for match in found if match["word"])
    return words, tuple(Decimal(match["number"]) for match in found if match["number"])


def is_inside(path: Path | str, root: Path) -> bool:
    """Whether a path lies under `root`, once all links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def clips_in(folder: Path, is_foreign: Callable[[list[str]], bool] | None = None) -> dict[str, Clip]:
    """The clips under a folder, by the name of their camera. Plots, and links that lead out, are none.

    `wrist/0.png`, `wrist_0.png` and `wrist.mp4` are all called `wrist`. A subfolder is passed over if
    `is_foreign` says so of the names in it.
    """
    clips: dict[str, Clip] = {}
    for below, names in walk(folder, is_foreign):
        for name, clip in clips_among(folder, names, *below.parts):
            if not _PLOT.search(name):
                clips[f"{name}_{clip.files()[0].rpartition('.')[2]}" if name in clips else name] = clip
    return clips


def walk(
    folder: Path, is_foreign: Callable[[list[str]], bool] | None = None
) -> Iterator[tuple[PurePosixPath, list[str]]]:
    """Each folder, relative to `folder`, with the names of its pictures and videos."""
    for home, folders, names in os.walk(folder):
        below = PurePosixPath(Path(home).relative_to(folder))
        names = [name for name in names if not name.startswith(".")]
        if below.parts and ("zarr.json" in names or (is_foreign and is_foreign(names))):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        if len(below.parts) == _DEPTH:
            folders.clear()
        frames = [name for name in names if name.lower().endswith(FRAME_SUFFIXES)]
        yield below, [name for name in sorted(frames) if _is_own_file(Path(home, name), folder)]


def _is_own_file(path: Path, folder: Path) -> bool:
    return path.is_file() and (not path.is_symlink() or is_inside(path, folder))


def clips_among(folder: Path, names: Iterable[str], *inner: str) -> Iterator[tuple[str, Clip]]:
    """The clips that some pictures and videos make. They lie in `folder`, or in its subfolder `inner`."""
    below = PurePosixPath(*inner)
    home = folder.absolute() / below
    runs: dict[tuple[tuple[str, ...], str], list[tuple[tuple[Decimal, ...], str]]] = {}
    for name in names:
        stem, _, suffix = name.rpartition(".")
        words, numbers = tokens(stem)
        if name.lower().endswith(video.SUFFIXES):
            yield str(below / stem), VideoFile(home / name)
        elif numbers:
            runs.setdefault((words, suffix.lower()), []).append((numbers, name))
    runs = {key: sorted(run) for key, run in runs.items() if len(run) > 1 or below.parts}
    for (words, _), run in runs.items():
        if _PLOT.search("_".join(words)):
            continue
        is_named_by_folder = bool(below.parts) and (len(runs) == 1 or not words)
        camera = below if is_named_by_folder else below / ("_".join(words) or "image")
        yield (
            str(camera),
            PictureFiles(home, [own for _, own in run], _counter([numbers for numbers, _ in run])),
        )


def _counter(numbers: list[tuple[Decimal, ...]]) -> list[int]:
    """The one whole number that changes from name to name, if there is such."""
    changing = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    if len(changing) != 1 or any(number != int(number) for number in changing[0]):
        return []
    return [int(number) for number in changing[0]]
