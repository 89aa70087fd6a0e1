"""Trying out the flags that an error offers, so that the one command that it ends with works."""

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

from epistore.prep.observations import default_image_keys, default_obs_keys
from epistore.schemas.errors import DataError, EpistoreError
from epistore.schemas.failures.flags import as_keywords, shell_line
from epistore.schemas.limits import MAX_REHEARSAL_SECONDS
from epistore.schemas.options.base import flag
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import OPTIONS, Recipe
from epistore.schemas.source import Source

Opener = Callable[[Recipe, Progress], AbstractContextManager[Source]]  # the same paths, by another recipe
_MOST_ROUNDS = 8


class _OutOfTime(Exception):
    """The sources are too large to scan again for the sake of advice."""


class _Clock(Progress):
    def __init__(self) -> None:
        self._deadline = time.monotonic() + MAX_REHEARSAL_SECONDS

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def warn(self, message: str) -> None:
        """The real command will tell."""

    def advance(self, amount: int) -> None:
        super().advance(amount)
        self.check()


class Rehearsal:
    """Scans again with an error's flags, and adds those that the errors behind it would offer."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._clock = _Clock()

    def complete(self, error: EpistoreError, recipe: Recipe) -> None:
        """What is not tried when the time is up stays as it is."""
        with contextlib.suppress(_OutOfTime, OSError):
            if not error.flags:
                error.flags = self._way_around(error, recipe)
            elif as_keywords(error.flags).keys() <= OPTIONS.keys():
                self._follow(error, recipe)

    def _follow(self, error: EpistoreError, recipe: Recipe) -> None:
        offer = error.flags
        for _ in range(_MOST_ROUNDS):
            self._clock.check()
            try:
                recipe = _with_flags(recipe, offer)
                with self._opener(recipe, self._clock):
                    return
            except EpistoreError as caught:
                following = caught
            if following.explanation == error.explanation:  # the flags change nothing
                error.flags = []
                return
            more = following.flags or self._way_around(following, recipe)
            told = [f"  {line}" for line in following.explanation.split("\n")]
            if not more or more == offer:
                error.sequels += [f"With {shell_line(error.flags)}, this remains to be mended:", *told]
                return
            error.sequels += [f"Another error would follow, which {shell_line(more)} gets past:", *told]
            error.flags, offer = [*error.flags, *more], more

    def _way_around(self, error: EpistoreError, recipe: Recipe) -> list[str]:
        """Of the ways to leave a fault out that a remedy names, the first that leaves most of the data."""
        if not isinstance(error, DataError):
            return []
        ways = []
        if "--skip-bad" in error.remedy and not recipe.skip_bad:
            ways.append(["--skip-bad"])
        if "--drop" in error.remedy and error.field and error.field.partition("/")[0] != "action":
            ways.append(["--drop", error.field])
        for flags in ways:
            self._clock.check()
            with (
                contextlib.suppress(EpistoreError),
                self._opener(_with_flags(recipe, flags), self._clock) as left,
            ):
                if _is_worth_having(left):
                    return flags
        if ways:
            tried = " or ".join(map(shell_line, ways))
            error.sequels.append(f"Here {tried} alone would leave little or nothing to train on.")
        return []


def keep_configured(error: EpistoreError, recipe: Recipe, given: Collection[str]) -> None:
    """A flag replaces the list that a recipe file has for it, so the offer repeats that list."""
    for name in as_keywords(error.flags):
        if name in OPTIONS and OPTIONS[name].repeatable and name not in given and getattr(recipe, name):
            error.flags = [flag(name), ",".join(getattr(recipe, name)), *error.flags]


def _is_worth_having(source: Source) -> bool:
    """Whether half of the episodes are left, and something to observe beside the actions."""
    observes = default_obs_keys(source.fields) or default_image_keys(source.fields)
    lost_a_field = bool(source.account.left_out)
    return len(source.account.skipped) <= len(source.episodes) and bool(observes or not lost_a_field)


def _with_flags(recipe: Recipe, flags: Sequence[str]) -> Recipe:
    """The recipe of a command that has these words at its end."""
    options: dict[str, Any] = {}
    for name, value in as_keywords(flags).items():
        is_repeatable = name in OPTIONS and OPTIONS[name].repeatable
        options[name] = [*getattr(recipe, name), value] if is_repeatable else value
    return Recipe.of(options, recipe)
