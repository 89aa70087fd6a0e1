"""Transforms that keep some episodes: by number, length, return, success or split."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from epistore.converters.assembly.keys.naming import SUCCESS_KEYS, is_success
from epistore.jobs.domains import domain_of
from epistore.jobs.transforms.episodes.splits import without_split
from epistore.jobs.transforms.excerpts import select
from epistore.prep.episodes.lists import matching
from epistore.prep.returns import episode_returns
from epistore.schemas.errors import DataError, UsageError, unknown_name
from epistore.schemas.fields import Array, Field
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_VERDICTS = {"true": 1, "1": 1, "1.0": 1, "false": 0, "0": 0, "0.0": 0}


@dataclass(frozen=True)
class KeepListed:
    """`--episodes` and `--exclude`, by number or name. Episodes that stay together are listed together."""

    entries: tuple[str, ...]
    excluded: tuple[str, ...]

    def __call__(self, source: Source) -> Source:
        unwanted = source.episodes.numbers[listed(source, "--exclude", self.excluded)]
        if self.entries:
            groups = domain_of(source).groups(source)
            wanted = groups[listed(source, "--episodes", self.entries)]
            source = _keep(source, "--episodes", np.isin(groups, wanted))
        if self.excluded:
            source = leave_out(source, "--exclude", np.isin(source.episodes.numbers, unwanted))
        return source


@dataclass(frozen=True)
class KeepLong:
    """`--min-length`"""

    least: int

    def __call__(self, source: Source) -> Source:
        return _keep(source, "--min-length", source.episodes.lengths >= self.least)


@dataclass(frozen=True)
class KeepRewarded:
    """`--min-return`"""

    least: float

    def __call__(self, source: Source) -> Source:
        if "reward" not in source.fields or source.fields["reward"].shape:
            raise UsageError(
                "--min-return needs a reward of one number a step, and there is none.",
                "Name it with --map KEY=reward.",
            )
        returns = episode_returns(
            lambda start, stop: source.read(["reward"], start, stop)["reward"], source.episodes.ends
        )
        return _keep(source, "--min-return", returns >= self.least)


@dataclass(frozen=True)
class KeepSuccessful:
    """`--only-successful`"""

    def __call__(self, source: Source) -> Source:
        verdicts = successes(source)
        if unknown := np.flatnonzero(np.isnan(verdicts)).tolist():
            raise UsageError(
                f"--only-successful cannot tell of {listing(map(source.episode_label, unknown), 2)}: "
                f"no attribute or kept field is named {' or '.join(SUCCESS_KEYS[:2])}.",
                "Name one with --map KEY=success, or choose by reward with --min-return.",
            )
        return _keep(source, "--only-successful", verdicts > 0.5)


@dataclass(frozen=True)
class KeepSplit:
    """`--filter-key`: keeps the episodes of one mask or split."""

    name: str

    def __call__(self, source: Source) -> Source:
        if self.name not in source.episodes.splits:
            raise unknown_name("mask or split", self.name, list(source.episodes.splits))
        if lacking := without_split(source, self.name):
            cause = f"there is no mask named '{self.name}' in {listing(lacking)}."
            raise UsageError(cause, "Leave those files out.")
        result = select(source, source.episodes.splits[self.name])
        result.account.note(
            f"Only the {counted(len(result.episodes), 'episode')} of '{self.name}' are taken."
        )
        return result


def _keep(source: Source, flag: str, passed: Array) -> Source:
    """Episodes that stay together are kept only if all of them passed."""
    groups = domain_of(source).groups(source)
    kept = np.flatnonzero(~np.isin(groups, groups[~passed]))
    total = counted(len(source.episodes), "episode")
    if not len(kept):
        remedy = "Loosen it; `epistore inspect` shows what there is."
        raise DataError(f"{flag} keeps none of the {total}.", remedy, leaves_nothing=True)
    result = select(source, kept)
    result.account.note(f"{flag} keeps {len(kept):,} of {total}.")
    return result


def leave_out(source: Source, flag: str, unwanted: Array) -> Source:
    """A source without some episodes, and without those that stay with them."""
    episodes, groups = source.episodes, domain_of(source).groups(source)
    is_gone = np.isin(groups, groups[unwanted])
    total = counted(len(episodes), "episode")
    if not episodes.lengths[~is_gone].any():
        remedy = "Keep at least one that has steps."
        raise DataError(f"{flag} leaves nothing of the {total}.", remedy, leaves_nothing=True)
    result = select(source, np.flatnonzero(~is_gone))
    if is_gone.any():
        steps = counted(int(episodes.lengths[is_gone].sum()), "step")
        titles = listing(map(episodes.title, np.flatnonzero(is_gone).tolist()))
        result.account.note(f"{flag} leaves out {is_gone.sum():,} of {total}, with {steps}: {titles}.")
    else:
        result.account.note(f"{flag} leaves out none of the {total}.")
    return result


def listed(source: Source, flag: str, entries: tuple[str, ...]) -> Array:
    """For each episode, whether one of the numbers, ranges, names or globs in `entries` stands for it."""
    episodes = source.episodes
    return matching(flag, entries, episodes.names, episodes.numbers, episodes.numbered)


def successes(source: Source) -> Array:
    """For each episode, above 0.5 if it succeeded, and NaN if nothing tells.

    An attribute decides before a value of the episode, and that before a flag that is up in any step.
    """
    count = len(source.episodes)
    verdicts = np.full(count, np.nan)
    if flags := _about_success(_scalars(source.fields.values())):
        verdicts = episode_returns(
            lambda start, stop: source.read([flags], start, stop)[flags].ravel() > 0.5, source.episodes.ends
        )
    if name := _about_success(_scalars(source.episode_fields.values())):
        verdicts = source.read_episode_field(name, np.arange(count)).ravel().astype(float)
    for episode in range(count):
        attributes = source.attributes(episode)
        if key := _about_success(attributes):
            word = str(attributes[key]).strip("[]").lower()
            verdicts[episode] = _VERDICTS.get(word, verdicts[episode])
    return verdicts


def _scalars(fields: Iterable[Field]) -> list[str]:
    return [field.name for field in fields if field.kind == "array" and field.width == 1]


def _about_success(names: Iterable[str]) -> str | None:
    return next(filter(is_success, names), None)
