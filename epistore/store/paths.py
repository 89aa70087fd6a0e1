"""Where things lie in a store. Names come from the data, so they are escaped on the way to disk."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from epistore.schemas.episodes import GAME
from epistore.schemas.errors import DataError
from epistore.schemas.limits import MAX_NAME_BYTES, MAX_NESTING

NODE = "zarr.json"
INTEGRITY = "integrity"
TOP_LEVEL = frozenset({NODE, INTEGRITY, "data", "meta", "final", "next", "stats", "windows"})
EPISODE_ENDS = "meta/episode_ends"
REMOTE_WORK, JOB = ".partial", "job"  # where an unfinished conversion keeps its job
JOB_ARRAY = "meta/job"
WINDOWS = "windows/default"

_UNSAFE = re.compile(r'[%\\:*?"<>|]|^\.|^_(?=_)|(?<=^zarr)\.(?=json$)|[. ]$', re.IGNORECASE)


@lru_cache(4096)  # readers ask for every batch
def under(group: str, name: str) -> str:
    """The path of `name` in `group`, which it cannot leave. Slashes in the name make subgroups."""
    levels = [_escape(level) for level in name.split("/")]
    if len(levels) > MAX_NESTING or any(len(level.encode()) > MAX_NAME_BYTES for level in levels):
        raise DataError(
            f"the name '{name[:60]}...' is past the limit of {MAX_NAME_BYTES} bytes a level "
            f"and {MAX_NESTING} levels.",
            "Rename it, or leave it out with --drop.",
            flags=["--drop", name] if group == "data" else [],
        )
    return "/".join([group, *levels])


def work_folder(target: Path) -> Path:
    """Where a store on disk is built."""
    return target.with_name(f".{target.name}.partial")


def split_path(name: str) -> str:
    return under("meta/splits", _one_level(name))


def label_path(name: str) -> str:
    return "meta/game" if name == GAME else under("meta/labels", _one_level(name))


def check_no_nesting(names: Iterable[str]) -> None:
    """An array cannot also be a group, so `a` and `a/b` cannot both be stored."""
    known = set(names)
    for name in sorted(known):
        for group in parents(name):
            if group in known:
                raise DataError(
                    f"'{group}' and '{name}' collide: the first is an array, and cannot hold the second.",
                    f"Rename one, or add --drop '{name}'.",
                    flags=["--drop", name],
                )


def parents(path: str) -> list[str]:
    levels = path.split("/")
    return ["/".join(levels[:depth]) for depth in range(1, len(levels))]


def _one_level(name: str) -> str:
    return name.replace("%", "%25").replace("/", "%2F")


def _escape(level: str) -> str:
    def percent(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode("utf-8", "surrogatepass"))

    marked = _UNSAFE.sub(lambda match: percent(match[0]), level)
    return "".join(c if c.isprintable() else percent(c) for c in marked) or "%"
