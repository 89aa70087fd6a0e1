"""What a command has to tell about the data: findings, and what it skipped."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Literal

import msgspec

from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import EpistoreError
from epistore.schemas.limits import MAX_FINDINGS

Severity = Literal["error", "warning", "hint"]
HINT_KINDS = (
    "lag", "jitter", "spike", "stuck_joint", "unused_gripper", "pause", "idle_end", "late_start",
    "field_jump", "aborted", "slow_episode", "missing_task", "task_typo", "swapped_colours",
)  # fmt: skip
KINDS = (
    "non_finite", "split_overlap", "duplicate", "black_camera", "frozen_camera", "timestamp", "next_obs",
    "jump", "idle_start", "outlier", "nearly_constant", "constant", "unfinished", "too_short", "over_long",
    "left_out", "ambiguous", "no_observation", "single_steps", "chunk_size", "video_misfit", "overlay",
    "similar_games", "absent_chunks", "unsplit", "template", "odd_rows", "frame_rate", "frozen_state",
    "scale", "disk", "skipped", "stale", "clock_skew", *HINT_KINDS,
)  # fmt: skip
EPISODE_KINDS = (
    "non_finite", "split_overlap", "duplicate", "black_camera", "frozen_camera", "timestamp", "next_obs",
    "jump", "idle_start", "outlier", "unfinished", "too_short", "over_long", "frozen_state", "scale",
    "nearly_constant", "stale", *HINT_KINDS,
)  # fmt: skip
_CUT_OR_DROP = "--edits can cut these steps off, and --drop-findings {kind} leaves such episodes out."
_TRIM = "--trim-idle cuts the idle steps, and --edits does where noise or settling hides them from it."
_SELECT = "--select leaves dimensions out."
REMEDIES = {
    **{kind: f"--drop-findings {kind} leaves such episodes out." for kind in EPISODE_KINDS},
    **{
        kind: _CUT_OR_DROP.format(kind=kind)
        for kind in ("non_finite", "black_camera", "frozen_camera", "jump", "outlier", "field_jump")
    },
    "split_overlap": "--edits with a column split puts an episode on one side.",
    "idle_start": "--trim-idle cuts the idle steps.",
    "late_start": _TRIM,
    "idle_end": _TRIM,
    "frame_rate": "--resample HZ brings all to one rate.",
    "stale": "--split-gap cuts at pauses, and --drop-findings stale leaves such episodes out.",
    "constant": _SELECT,
    "nearly_constant": _SELECT,
}
_LISTED_BY_FIELD = ("non_finite", "left_out")  # so that no field goes unmentioned
_MOST_PLACES = ContextVar("most_places", default=MAX_FINDINGS)


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something wrong or suspect, with its place where it has one.

    Attributes:
        kind: What was found, such as `non_finite`. `inspect(ignore=...)` takes these names.
        severity: `error` for what would spoil a training, `warning` for what deserves a look, and `hint` for
            an episode that is unlike the rest. Reports list hints apart, and `--strict` lets them pass.
        message: A whole sentence, which names the place too.
        field: The name of the field.
        episode: The episode's number in the sources, as `episodes=` takes it. No filter changes it.
        episode_name: The episode's name, such as `demo_3`.
        step: The first step that is affected, counted within the source's episode. No edit changes it.
        remedy: A sentence on the edit that can mend it, if there is one.
    """

    kind: str
    severity: Severity
    message: str
    field: str | None = None
    episode: int | None = None
    episode_name: str | None = None
    step: int | None = None
    remedy: str | None = None

    @classmethod
    def at(
        cls,
        kind: str,
        episodes: Episodes,
        episode: int,
        what: str,
        field: str | None = None,
        step: int | None = None,
        severity: Severity = "warning",
    ) -> "Finding":
        """A finding whose message is the episode at the position `episode`, and `what` it has or does."""
        number, name = int(episodes.numbers[episode]), episodes.names[episode]
        message = f"Episode {episodes.title(episode)} {what}"
        if step is not None:
            step = episodes.source_step(episode, step)
        return cls(kind, severity, message, field, number, name, step, REMEDIES.get(kind))


def most_places() -> int:
    """How many places of one kind a check lists."""
    return _MOST_PLACES.get()


@contextlib.contextmanager
def listing_all() -> Iterator[None]:
    """In this block checks list every place, for a caller that acts on them."""
    token = _MOST_PLACES.set(sys.maxsize // 2)
    try:
        yield
    finally:
        _MOST_PLACES.reset(token)


def capped(places: Iterable[Finding], total: int) -> list[Finding]:
    """The first places of one kind, and a count of all if there are more."""
    found = list(itertools.islice(places, most_places()))
    if total > len(found):
        message = f"There are {total:,} such places in all; the first {len(found)} are listed."
        found.append(Finding(found[0].kind, found[0].severity, message, remedy=found[0].remedy))
    return found


def shortened(findings: Iterable[Finding]) -> list[Finding]:
    """Cuts the findings that were made in `listing_all` down to the first places of each kind."""
    lists: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in findings:
        field = finding.field if finding.kind in _LISTED_BY_FIELD else None
        lists.setdefault((finding.kind, field), []).append(finding)
    short = []
    for own in lists.values():
        is_short = len(own) <= MAX_FINDINGS + 1  # a list that was capped before ends with its count
        short += own if is_short else capped(own, len(own))
    return short


def by_kind(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    kinds: dict[str, list[Finding]] = {}
    for finding in findings:
        kinds.setdefault(finding.kind, []).append(finding)
    return kinds


class Skipped(msgspec.Struct, frozen=True):
    """A file or an episode that `--skip-bad` went on without.

    Attributes:
        file: The file's path or URL.
        episode: The episode's name, or None if the whole file was skipped.
        reason: What is wrong with it.
    """

    file: str
    episode: str | None
    reason: str

    @property
    def place(self) -> str:
        """The file, and the episode if there is one."""
        return " ".join(part for part in (self.file, self.episode) if part)

    @classmethod
    def of(cls, error: EpistoreError) -> "Skipped":
        """The record of an error that was not raised."""
        place = {"line": error.line, "field": error.field, "row": error.row}
        words = [f"{label} {value}:" for label, value in place.items() if value is not None]
        episode = None if error.episode is None else str(error.episode)
        return cls(error.file or "", episode, " ".join([*words, error.cause, *error.details]))
