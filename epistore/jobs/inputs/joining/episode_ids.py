"""Episodes of tables that go on in a later file, under the same id."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from epistore.schemas.fields import Ints
from epistore.schemas.source import Source


def chains_by_id(source: Source) -> Ints | None:
    """For each episode, the first of those with which it is one. None if no episode goes on."""
    is_table = np.array([origin.format == "table" for origin in source.origins])
    if is_table.sum() < 2 or source.account.skipped:  # what was skipped may have held the steps between
        return None
    files = source.episodes.origins
    folders = [Path(origin.path).parent for origin in source.origins]
    places = {episode: source.attributes(episode) for episode in np.flatnonzero(is_table[files]).tolist()}
    places = {episode: place for episode, place in places.items() if "ends_by_flag" in place}
    # Files that each hold one episode may all call it 0.
    ids_tell = len({place["id"] for place in places.values()}) > 1
    chains = np.arange(len(files))
    latest: dict[tuple[Path, str], int] = {}
    for episode, place in places.items():
        key = folders[files[episode]], place["id"]
        before = latest.get(key)
        latest[key] = episode
        if before is None or files[before] == files[episode]:
            continue
        if _goes_on(places[before], place, ids_tell and before == episode - 1):
            chains[episode] = chains[before]
    return chains if (chains != np.arange(len(files))).any() else None


def _goes_on(before: Mapping[str, Any], after: Mapping[str, Any], are_neighbours: bool) -> bool:
    """Whether two stretches of one id are one episode. Files may as well number their episodes anew."""
    if before["ends_by_flag"]:
        return False
    if "last_step" not in before or "first_step" not in after:
        return are_neighbours or ("interleaved" in before and "interleaved" in after)
    advance = after["first_step"] - before["last_step"]
    return bool(advance == 1 or (advance > 0 and (are_neighbours or "interleaved" in before)))
