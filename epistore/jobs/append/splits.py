"""The splits of appended episodes, which depend on each episode alone."""

import numpy as np
import xxhash

from epistore.jobs.transforms.episodes.splits import split_groups
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Ints
from epistore.schemas.source import Source
from epistore.store.reader import Store

_HASHED_STEPS = 256  # an episode's last, since conversations may all begin alike
_MOST_NUMBERS = 1024  # in a row of a field that is hashed


def new_splits(store: Store, new: Source) -> dict[str, Ints]:
    """Without `--val-ratio`, a source that has a `train` mask of its own keeps it, as in `convert`."""
    recipe, episodes = store.manifest.recipe, new.episodes
    splits = dict(episodes.splits)
    ratio = _ratio(store)
    if ratio is None:
        return splits
    to_draw = np.ones(len(episodes), bool)
    if recipe.val_ratio is None:
        with_masks = [member for member in new.members() if "train" in member.episodes.splits]
        paths = {origin.path for member in with_masks for origin in member.origins}
        masked = [number for number, origin in enumerate(new.origins) if origin.path in paths]
        to_draw = ~np.isin(episodes.origins, masked)
        for name in ("train", "valid"):
            to_draw[splits.get(name, [])] = False
    drawn = np.flatnonzero(to_draw)
    groups = split_groups(new, joins_pieces=recipe.transform is not None)
    leaders = groups.searchsorted(groups[drawn])
    shares = np.array([episode_hash(new, leader, recipe.seed) / 2**64 for leader in leaders.tolist()])
    for name, chosen in (("train", drawn[shares >= ratio]), ("valid", drawn[shares < ratio])):
        own = splits.get(name, np.zeros(0, np.int64))
        if len(chosen) or name in splits:
            splits[name] = np.union1d(own[~to_draw[own]], chosen)
    return splits


def _ratio(store: Store) -> float | None:
    """`--val-ratio`, or else the share of `valid` that the store began with. None if it has no `train`."""
    manifest = store.manifest
    if manifest.recipe.val_ratio is not None:
        return manifest.recipe.val_ratio
    count = manifest.appends[0].first_episode if manifest.appends else len(store)
    train, valid = (_members_before(store.episodes, name, count) for name in ("train", "valid"))
    return valid / (train + valid) if train else None


def _members_before(episodes: Episodes, split: str, count: int) -> int:
    return int(np.searchsorted(episodes.splits.get(split, []), count))


def vector_names(source: Source) -> list[str]:
    """The fields whose values tell episodes apart, and are quick to read."""
    fields = (field for field in source.fields.values() if field.kind == "array" and not field.labels)
    return sorted(field.name for field in fields if field.width <= _MOST_NUMBERS)


def episode_hash(source: Source, episode: int, seed: int = 0) -> int:
    """64 bits from an episode's name, length and numbers. Its file's name and place do not count."""
    episodes = source.episodes
    length, end = int(episodes.lengths[episode]), int(episodes.ends[episode])
    digest = xxhash.xxh3_64(ascii((seed, episodes.names[episode], length)).encode())
    names = vector_names(source)
    rows = source.read(names, end - min(length, _HASHED_STEPS), end)
    for name in names:
        digest.update(rows[name].astype("<f8").tobytes())
    return digest.intdigest()
