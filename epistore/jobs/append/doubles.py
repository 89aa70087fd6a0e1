"""Episodes that the store has already, from a file that its record of inputs does not know."""

from pathlib import PurePath

import numpy as np

from epistore.jobs.append.growing import beside_store
from epistore.jobs.append.regrown import differing_rows
from epistore.jobs.append.splits import episode_hash, vector_names
from epistore.prep.blocks import blocks
from epistore.schemas.errors import DataError
from epistore.schemas.source import Source
from epistore.store.reader import Store


def check_not_stored(store: Store, new: Source) -> None:
    """A file that was both moved and changed shows only by its name, and by an episode that it still has."""
    if not vector_names(new) or new.origins[0].format == "iterable":
        return
    both = beside_store(store, new)
    keys = _keys(both)
    wanted = set(keys[: len(store)]) & set(keys[len(store) :])
    stored: dict[tuple[tuple[str, str, int], int], list[int]] = {}
    for episode, key in enumerate(keys):
        if key not in wanted:
            continue
        twins = stored.setdefault((key, episode_hash(both, episode)), [])
        if episode < len(store):
            twins.append(episode)
            continue
        twin = next((own for own in twins if _has_same_frames(store, both, own, episode)), None)
        if twin is not None:
            raise DataError(
                f"the store has this episode already, as {twin} from {_path(both, twin)}, "
                "but cannot tell that the files are the same.",
                "Leave the file out, or convert all sources again with --overwrite. "
                "To have it twice, rename it.",
                file=_path(both, episode),
                episode=both.episodes.names[episode],
            )


def _has_same_frames(store: Store, both: Source, stored: int, new: int) -> bool:
    first, second = both.episodes.starts[[stored, new]].tolist()
    for name in (name for name, field in both.fields.items() if field.kind == "image"):
        for start, stop in blocks(0, int(both.episodes.lengths[new]), both.fields[name].row_bytes):
            old, given = (both.read([name], row + start, row + stop)[name] for row in (first, second))
            if differing_rows(store, both, name, old, given).any():
                return False
    return True


def _path(source: Source, episode: int) -> str:
    return source.origins[int(source.episodes.origins[episode])].path


def _keys(source: Source) -> list[tuple[str, str, int]]:
    """For each episode, its file's name, its own and its length."""
    files = np.array([PurePath(origin.path).name for origin in source.origins], object)
    episodes = source.episodes
    return list(zip(files[episodes.origins], episodes.names, episodes.lengths.tolist(), strict=True))
