"""Transforms that decide which episodes are for training and which for validation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from epistore.jobs.domains import domain_of
from epistore.jobs.transforms.base import Forwarding
from epistore.prep.episodes.splits import split_episodes
from epistore.schemas.fields import Ints
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_USES = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
}


@dataclass(frozen=True)
class DrawSplits:
    """`--val-ratio`: draws `train` and `valid`. Episodes that stay together fall on one side."""

    ratio: float
    seed: int
    joins_pieces: bool = False  # whether the episodes that were made of one stay together too

    def __call__(self, source: Source) -> Source:
        groups = split_groups(source, self.joins_pieces)
        drawn = split_episodes(int(groups[-1]) + 1, self.ratio, self.seed)
        splits = {name: np.flatnonzero(np.isin(groups, members)) for name, members in drawn.items()}
        result = Forwarding(source)
        result.episodes = source.episodes.replace(splits={**source.episodes.splits, **splits})
        if replaced := [name for name in ("train", "valid") if name in source.episodes.splits]:
            result.account.note(f"--val-ratio replaces the source's {' and '.join(replaced)}.")
        return result


def split_groups(source: Source, joins_pieces: bool) -> Ints:
    """For each episode, its group of neighbours, which all fall into one split."""
    groups = domain_of(source).groups(source)
    if not joins_pieces:
        return groups
    is_new = (np.diff(groups) > 0) & (np.diff(source.episodes.numbers) != 0)
    return np.cumsum([0, *is_new])


@dataclass(frozen=True)
class WarnOfUnsplit:
    """Without `--val-ratio`, warns where some sources have a `train` split and others have none."""

    def __call__(self, source: Source) -> Source:
        lacking = without_split(source, "train")
        if "train" not in source.episodes.splits or not lacking:
            return source
        if len(lacking) == len(source.members()):  # then edits have made it, for all sources
            return source
        result = Forwarding(source)
        result.account.warn(
            "unsplit",
            f"'train' has no episode of {listing(lacking, 3)}, which has no such mask. "
            "`epistore append` adds recordings to a store, splits them and keeps the old splits. "
            "--val-ratio splits all episodes anew, which moves validation episodes into training.",
        )
        return result


def move_to_splits(source: Source, moves: Mapping[int, str]) -> Source:
    """The column `split` of `--edits`. An episode that joins train, valid or test leaves the other two."""
    groups = domain_of(source).groups(source)
    members = {name: set(own.tolist()) for name, own in source.episodes.splits.items()}
    for episode, given in moves.items():
        together = range(*groups.searchsorted([groups[episode], groups[episode] + 1]).tolist())
        name, use = given, _USES.get(given.lower())
        if use and given not in members:  # `Val` is the split that the source calls `valid`
            name = next((own for own in members if _USES.get(own.lower()) == use), use)
        for other, own in members.items():
            if use and _use_of(other) not in (None, use):
                own.difference_update(together)
        members.setdefault(name, set()).update(together)

    result = Forwarding(source)
    result.account.note(f"--edits sets the split of {counted(len(moves), 'episode')}.")
    if new := [f"'{name}'" for name in members if name not in source.episodes.splits]:
        result.account.note(f"--edits makes splits that the source does not have: {listing(new)}.")
    if not any(map(_use_of, source.episodes.splits)) and any(map(_use_of, members)):
        placed = set().union(*(own for name, own in members.items() if _use_of(name)))
        if rest := set(range(len(groups))) - placed:
            members.setdefault("train", set()).update(rest)
            result.account.note(f"The source has no splits, so 'train' gets the other {len(rest):,}.")
    splits = {name: np.array(sorted(own), np.int64) for name, own in members.items()}
    result.episodes = source.episodes.replace(splits=splits)
    return result


def _use_of(split: str) -> str | None:
    """train, valid or test, also for a mask such as `20_percent_train`."""
    return _USES.get(re.split(r"[\W_]", split.lower())[-1])


def without_split(source: Source, name: str) -> list[str]:
    """The files and stores in a source that have no split of a name."""
    return [member.label for member in source.members() if name not in member.episodes.splits]
