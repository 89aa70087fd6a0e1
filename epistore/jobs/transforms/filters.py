"""Choosing episodes by number, length, return and success."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

import numpy as np

from epistore.jobs.describe.chat import item_numbers
from epistore.jobs.inputs.joined import Joined
from epistore.prep.returns import episode_returns
from epistore.schemas.errors import DataError, UsageError
from epistore.schemas.fields import Array
from epistore.schemas.recipe import Recipe, flag
from epistore.schemas.source import Source
from epistore.schemas.wording import choices, counted, listing

_SUCCESS = ("success", "is_success", "successful", "is_episode_successful", "episode_success")


def apply_filters(source: Joined, recipe: Recipe) -> None:
    """Numbers are those that `inspect` shows for the same sources, so `episodes` comes first."""
    tests: dict[str, Callable[[], Array]] = {
        "episodes": lambda: _listed(source, recipe.episodes),
        "min_length": lambda: source.episodes.lengths >= (recipe.min_length or 0),
        "min_return": lambda: _returns(source) >= (recipe.min_return or 0),
        "only_successful": lambda: _successful(source),
    }
    for option, test in tests.items():
        if (value := getattr(recipe, option)) is None or value is False or value == ():
            continue
        # The sides of a pair stay or go together: naming one takes both, and both must pass a test.
        items, passed = item_numbers(source), test()
        passed = np.isin(items, items[passed]) if option == "episodes" else ~np.isin(items, items[~passed])
        kept, total = np.flatnonzero(passed), counted(len(source.episodes), "episode")
        if not len(kept):
            raise DataError(
                f"{flag(option)} keeps none of the {total}.",
                "Loosen it; `epistore inspect` shows what there is.",
            )
        source.account.note(f"{flag(option)} keeps {len(kept):,} of {total}.")
        source.select(kept)


def _listed(source: Source, entries: tuple[str, ...]) -> Array:
    names, chosen = source.episodes.names, np.zeros(len(source.episodes), bool)
    for entry in entries:
        if match := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?|(\d{0,18}):(\d{0,18})", entry):
            if match[1]:
                first, stop = int(match[1]), int(match[2] or match[1]) + 1
            else:
                first, stop = int(match[3] or 0), int(match[4] or len(names))
            if not first < stop <= len(names):
                raise UsageError(f"--episodes has '{entry}', but the episodes are 0 to {len(names) - 1}.")
            chosen[first:stop] = True
        elif any(named := [name == entry or fnmatchcase(name, entry) for name in names]):
            chosen |= named
        else:
            raise UsageError(
                f"--episodes has '{entry}', which is no number, range or name.", choices(entry, names[:1000])
            )
    return chosen


def _returns(source: Source) -> Array:
    if "reward" not in source.fields or source.fields["reward"].shape:
        raise UsageError(
            "--min-return needs a reward of one number a step, and there is none.",
            "Name it with --map KEY=reward.",
        )
    return episode_returns(
        lambda start, stop: source.read(["reward"], start, stop)["reward"], source.episodes.ends
    )


def _successful(source: Source) -> Array:
    """By an episode's own attribute or value, or else by a flag that is up in any of its steps."""

    def about_success(names: Iterable[str]) -> str | None:
        return next((name for name in names if re.split(r"[/.]", name.lower())[-1] in _SUCCESS), None)

    count = len(source.episodes)
    verdicts = np.full(count, np.nan)
    if flags := about_success(n for n, f in source.fields.items() if f.kind == "array" and f.width == 1):
        verdicts = episode_returns(
            lambda a, b: source.read([flags], a, b)[flags].ravel() > 0.5, source.episodes.ends
        )
    if name := about_success(
        n for n, f in source.episode_fields.items() if f.kind == "array" and f.width == 1
    ):
        verdicts = source.read_episode_field(name, np.arange(count)).ravel().astype(float)
    for episode in range(count):
        attributes = source.attributes(episode)
        if key := about_success(attributes):
            word = str(attributes[key]).strip("[]").lower()
            verdicts[episode] = {"true": 1, "1": 1, "1.0": 1, "false": 0, "0": 0, "0.0": 0}.get(
                word, verdicts[episode]
            )
    if len(unknown := np.flatnonzero(np.isnan(verdicts))):
        raise UsageError(
            f"--only-successful cannot tell of {listing(map(source.episode_label, unknown.tolist()), 2)}: "
            f"no attribute or kept field is named {' or '.join(_SUCCESS[:2])}.",
            "Name one with --map KEY=success, or choose by reward with --min-return.",
        )
    return verdicts > 0.5
