"""Unpacking the wanted members of a tar archive into scratch space."""

import os
import posixpath
import shutil
import tarfile
from pathlib import Path

from epistore.converters.containers import compression
from epistore.converters.containers.budget import Budget
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_NESTING

_MEMBER_BYTES = 512


def is_tar(path: Path) -> bool:
    return compression.head(path)[257:262] == b"ustar"


def unpack(path: Path, folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Writes regular files only, all inside `folder`. Returns the names of the other files."""
    budget = Budget(path.stat().st_size)
    others, links = [], []
    try:
        with compression.opened(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                name = _inside(member.name, member.name)
                budget.spend(_MEMBER_BYTES + member.size)
                if member.issym() or member.islnk():
                    home = posixpath.dirname(name) if member.issym() else ""
                    links.append((name, _inside(posixpath.join(home, member.linkname), member.name)))
                elif member.isfile() and name.lower().endswith(suffixes):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(archive.extractfile(member), file)  # type: ignore[arg-type]
                elif not member.isdir():
                    others.append(name)
            # Only the stream's end proves that it is whole: its checksum lies there.
            compression.read_within(stream, budget)
            if stream.tell() < archive.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError("it has no end")
        for name, target in links:
            if not name.lower().endswith(suffixes):
                others.append(name)
                continue
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(folder / target, folder / name)
    except (
        tarfile.TarError,
        FileExistsError,
        FileNotFoundError,
        NotADirectoryError,
        IsADirectoryError,
    ) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(
            f"the archive is cut off or damaged: {cause}.", "Copy or download it again."
        ) from None
    return others


def _inside(path: str, member: str) -> str:
    normal = posixpath.normpath(path.replace("\\", "/"))
    levels = normal.split("/")
    if levels[0] in ("", "..") or levels[0].endswith(":"):
        cause = f"its member '{member}' has a path that leaves the archive."
        raise DataError(
            cause, "Nothing was written there. Do not trust the archive: fetch it from its makers."
        )
    longest = max(len(os.fsencode(level)) for level in levels)
    if len(levels) > MAX_NESTING or len(os.fsencode(normal)) > 1024 or longest > 255:
        raise DataError(f"the path of its member '{member[:60]}...' is past the limit.", "Pack it again.")
    return normal
