"""The files that an append has replaced, kept for the readers that opened the store before it.

Each append has a folder, named by the id that the store had until then. They lie inside an array, where
no Zarr reader looks.
"""

import errno
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import xxhash

from epistore.store.manifest import raw_manifest
from epistore.store.paths import INTEGRITY

KEPT_APPENDS = 7
_FOLDER = f"{INTEGRITY}/retired"


def folders_since(root: Path, store_id: str) -> list[Path]:
    """Where a reader of `store_id` looks for its files, in order. It is empty if they are gone."""
    ids = [append["earlier_id"] for append in (raw_manifest(root) or {}).get("appends", [])]
    if store_id not in ids or not (root / _FOLDER / store_id).is_dir():
        return []
    return [root / _FOLDER / own for own in ids[ids.index(store_id) :]]


def find(root: Path, folders: Sequence[Path], name: str) -> Path:
    """A file as it was before the first of these appends."""
    places = (folder / _flat(name) for folder in folders)
    return next(filter(Path.exists, places), root / name)


def retire(old: Path, new: Path, ids: Sequence[str], names: Sequence[str]) -> None:
    """Keeps the files `names` of the store `old` in its successor. `ids` are all that it has had."""
    *earlier, last = ids[-KEPT_APPENDS:]
    for store_id in earlier:
        for file in (old / _FOLDER / store_id).glob("*"):
            link(file, new / file.relative_to(old))
    for name in names:
        link(old / name, new / _FOLDER / last / _flat(name))


def link(file: Path, place: Path) -> None:
    """Gives a file a second name, or copies it on a file system that has no hard links."""
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(file, place, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.EEXIST:
            raise
        shutil.copy2(file, place, follow_symlinks=False)


def _flat(name: str) -> str:
    return xxhash.xxh3_128_hexdigest(os.fsencode(name))
