"""Transforms that decide which episodes are for training and which for validation."""

from dataclasses import dataclass

import numpy as np

from epistore.jobs.domains import domain_of
from epistore.jobs.transforms.base import Forwarding
from epistore.prep.splits import split_episodes
from epistore.schemas.source import Source
from epistore.schemas.wording import listing


@dataclass(frozen=True)
class DrawSplits:
    """`--val-ratio`: draws `train` and `valid`. Episodes that stay together fall on one side."""

    ratio: float
    seed: int

    def __call__(self, source: Source) -> Source:
        groups = domain_of(source).groups(source)
        drawn = split_episodes(int(groups[-1]) + 1, self.ratio, self.seed)
        splits = {name: np.flatnonzero(np.isin(groups, members)) for name, members in drawn.items()}
        result = Forwarding(source)
        result.episodes = source.episodes.replace(splits={**source.episodes.splits, **splits})
        if replaced := [name for name in ("train", "valid") if name in source.episodes.splits]:
            result.account.note(f"--val-ratio replaces the source's {' and '.join(replaced)}.")
        return result


@dataclass(frozen=True)
class WarnOfUnsplit:
    """Without `--val-ratio`, warns where some sources have a `train` split and others have none."""

    def __call__(self, source: Source) -> Source:
        lacking = without_split(source, "train")
        if "train" not in source.episodes.splits or not lacking:
            return source
        result = Forwarding(source)
        result.account.warn(
            "unsplit",
            f"'train' has no episode of {listing(lacking, 3)}, which has no such mask. "
            "Add --val-ratio to split all episodes anew.",
        )
        return result


def without_split(source: Source, name: str) -> list[str]:
    """The files and stores in a source that have no split of a name."""
    return [member.label for member in source.members() if name not in member.episodes.splits]
