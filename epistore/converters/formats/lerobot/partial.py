"""The part of a dataset that a recipe needs, which its `meta/` alone tells."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from epistore.converters.assembly.cameras.clips import PICTURE_SUFFIXES
from epistore.converters.formats.lerobot import meta
from epistore.prep.episodes.lists import matching, range_of
from epistore.schemas.recipe import Recipe


def chosen_entries(entries: list[meta.Entry], recipe: Recipe) -> list[meta.Entry]:
    """Those of `--episodes`, and one for each name in `--exclude`, which must be found later."""
    if not recipe.episodes or recipe.edits is not None:  # edits are checked against every episode
        return entries
    names, count = [entry.name for entry in entries], len(entries)
    numbers = np.arange(count)
    chosen = matching("--episodes", recipe.episodes, names, numbers, count)
    for word in recipe.exclude:
        named = matching("--exclude", [word], names, numbers, count)
        if not range_of("--exclude", word, count) and not chosen[named].any():
            chosen[named.argmax()] = True
    return [entry for entry, is_chosen in zip(entries, chosen, strict=True) if is_chosen]


def needed_files(root: Path, recipe: Recipe, files: Iterable[str]) -> list[str]:
    """Those of a dataset's `files` that `scan` reads beside `meta/`, if its context `is_partial`."""
    info, _ = meta.read_info(root)
    kept = {
        key: feature.dtype
        for key, feature in info.features.items()
        if recipe.needs(meta.field_name(key, info.features, recipe), key)
    }
    cameras = [key for key, dtype in kept.items() if dtype == "video"]
    entries = chosen_entries(meta.read_entries(root, info, cameras), recipe)
    needed = {entry.table for entry in entries}
    needed |= {clip.path for entry in entries for clip in entry.clips.values()}
    numbers, has_pictures = {entry.number for entry in entries}, "image" in kept.values()
    return [file for file in files if file in needed or (has_pictures and _may_be_frame(file, numbers))]


def _may_be_frame(file: str, numbers: set[int]) -> bool:
    """A table's rows may name pictures, which LeRobot keeps in a folder for each episode."""
    episode = re.search(r"/episode[_-](\d{1,18})/", file)
    is_picture = PurePosixPath(file).suffix.lower() in PICTURE_SUFFIXES
    return is_picture and (episode is None or int(episode[1]) in numbers)
