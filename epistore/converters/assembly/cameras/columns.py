"""Columns of file names, as cameras."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from epistore.converters.assembly.cameras.clips import PICTURE_SUFFIXES, PictureFiles
from epistore.converters.assembly.cameras.finding import is_inside, walk
from epistore.converters.assembly.cameras.source import Camera
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Field
from epistore.schemas.source import Account, Source
from epistore.schemas.wording import listing

_LOOKED_AT = 1000  # rows
# In the other formats, a log that came without any of its pictures is still worth its numbers.
_NEVER_WITHOUT_PICTURES = ("table", "donkey")
_MOST_PARTS = 8  # of a path, counted from its end


def is_picture_name(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower().endswith(PICTURE_SUFFIXES) and "\0" not in value


def picture_columns(source: Source) -> Iterator[Field]:
    """The text fields whose values are mostly the names of pictures. An address on the web is none."""
    rows = min(source.episodes.steps, _LOOKED_AT)
    for field in source.fields.values():
        if field.dtype == TEXT and rows:
            values = [value for value in source.read([field.name], 0, rows)[field.name] if value]
            names = [value for value in values if is_picture_name(value) and not value.startswith("http")]
            if 2 * len(names) > len(values):
                yield field


def named_cameras(source: Source, folder: Path, root: Path, account: Account) -> list[Camera]:
    """The cameras that the columns of a log in `folder` name. No picture outside `root` is taken."""
    cameras = []
    for field in picture_columns(source):
        written = source.read([field.name], 0, source.episodes.steps)[field.name].tolist()
        names = locate(written, folder, root)
        if any(names) or source.origins[0].format in _NEVER_WITHOUT_PICTURES:
            cameras.append(_camera(source, field, written, names, root))
        else:
            cause = f"None of the pictures that '{field.name}' of {source.label} names is inside {root}"
            account.warn("left_out", f"{cause}, so only their names are kept.")
    return cameras


def _camera(source: Source, field: Field, written: list[str], names: list[str], root: Path) -> Camera:
    clips: list[PictureFiles | None] = []
    faults = {}
    bounds = zip(source.episodes.starts.tolist(), source.episodes.ends.tolist(), strict=True)
    for episode, (start, end) in enumerate(bounds):
        own = names[start:end]
        clips.append(PictureFiles(root.absolute(), [name for name in own if name]))
        if not all(own):
            faults[episode] = _missing(written[start:end], own, field, root)
    return Camera(field.source_name or field.name, clips, faults, replaces=field.name)


def _missing(written: Sequence[str], found: Sequence[str], field: Field, root: Path) -> DataError:
    column = field.source_name or field.name
    absent = [f"'{name.strip():.300}'" for name, own in zip(written, found, strict=True) if not own]
    return DataError(
        f"a picture that the log names is not inside {root}: {listing(absent, 3)}.",
        f"Copy it there, or leave out the camera with --drop {column}, or the episode with --skip-bad.",
        row=found.index(""),
    )


def locate(written: Sequence[str], folder: Path, root: Path) -> list[str]:
    """Each picture's path from `root`, or "" where there is none.

    Paths may be those of another machine, so only their ends count. All paths of one depth are read by one
    rule, since a picture that is missing must not be replaced by its namesake in another folder.
    """
    paths = [_parts(name) for name in written]
    result = [""] * len(paths)
    finder = _Finder(folder, root)
    for depth in set(map(len, paths)) - {0}:
        rows = [row for row, parts in enumerate(paths) if len(parts) == depth]
        for row, name in zip(rows, finder.find([paths[row] for row in rows]), strict=True):
            result[row] = name
    return result


def _parts(name: str) -> tuple[str, ...]:
    """What follows the last `..` of a POSIX or Windows path."""
    if not is_picture_name(name):
        return ()
    parts = [part for part in name.strip().replace("\\", "/").split("/") if part not in ("", ".")]
    while ".." in parts:
        parts = parts[parts.index("..") + 1 :]
    return tuple(parts[-_MOST_PARTS:])


class _Finder:
    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._root = Path(os.path.realpath(folder)), Path(os.path.realpath(root))
        self._listings: dict[Path, set[str]] = {}

    def find(self, paths: list[tuple[str, ...]]) -> list[str]:
        """By the longest ending that finds any, from the log's folder or one above, or else one below."""
        above = [home for home in (self._folder, *self._folder.parents) if home.is_relative_to(self._root)]
        distinct = len(set(paths))
        # An ending so short that it no longer tells two of the paths apart would give both the same picture.
        lengths = [n for n in range(len(paths[0]), 0, -1) if len({path[-n:] for path in paths}) == distinct]
        for length in lengths:
            for home in above:
                if any(found := self._under(home, paths, length)):
                    return found
        below = [self._folder / own for own, _ in walk(self._folder) if own.parts]
        for length in lengths:
            options = {home: self._under(home, paths, length) for home in below}
            if chosen := self._only([home for home, found in options.items() if any(found)]):
                return options[chosen]
        return [""] * len(paths)

    def _only(self, homes: list[Path]) -> Path | None:
        if len(homes) > 1:
            names = listing(home.relative_to(self._root) for home in homes)
            cause = f"the pictures that it names could be those in any of these folders: {names}."
            raise DataError(
                cause, "Write the folder into the log's paths, or keep one of them beside the log."
            )
        return homes[0] if homes else None

    def _under(self, home: Path, paths: list[tuple[str, ...]], length: int) -> list[str]:
        folders = {parts: home.joinpath(*parts) for parts in {path[-length:-1] for path in paths}}
        files = {parts: self._files(folder) for parts, folder in folders.items()}
        prefix = home.relative_to(self._root).parts
        return [
            "/".join((*prefix, *path[-length:])) if path[-1] in files[path[-length:-1]] else ""
            for path in paths
        ]

    def _files(self, folder: Path) -> set[str]:
        """The plain files of a folder, but for those that a link puts outside the root."""
        if folder not in self._listings:
            self._listings[folder] = set()
            if os.path.isdir(folder) and is_inside(folder, self._root):  # noqa: PTH112 (a name may be too long)
                with os.scandir(folder) as entries:
                    files = [entry for entry in entries if entry.is_file()]
                inside = [own for own in files if not own.is_symlink() or is_inside(own.path, self._root)]
                self._listings[folder] = {entry.name for entry in inside}
        return self._listings[folder]
