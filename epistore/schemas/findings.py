"""What a command has to tell about the data: findings, and what it skipped."""

import itertools
from collections.abc import Iterable
from typing import Literal

import msgspec

from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import EpistoreError
from epistore.schemas.limits import MAX_FINDINGS

KINDS = (
    *("non_finite", "split_overlap", "duplicate", "black_camera", "frozen_camera", "timestamp", "next_obs"),
    *("jump", "idle_start", "outlier", "nearly_constant", "constant", "unfinished", "too_short", "over_long"),
    *("left_out", "ambiguous", "no_observation", "single_steps", "chunk_size", "video_misfit", "overlay"),
    *(
        "similar_games",
        "absent_chunks",
        "unsplit",
        "template",
        "odd_rows",
        "frame_rate",
        "frozen_state",
        "scale",
        "disk",
        "skipped",
    ),
)


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something wrong or suspect, with its place where it has one."""

    kind: str
    severity: Literal["error", "warning"]
    message: str
    field: str | None = None
    episode: int | None = None
    episode_name: str | None = None
    step: int | None = None

    @classmethod
    def at(
        cls,
        kind: str,
        episodes: Episodes,
        episode: int,
        what: str,
        field: str | None = None,
        step: int | None = None,
        severity: Literal["error", "warning"] = "warning",
    ) -> "Finding":
        """A finding whose message is the episode, and `what` it has or does."""
        name = episodes.names[episode]
        return cls(kind, severity, f"Episode {episode} ({name}) {what}", field, episode, name, step)


def capped(places: Iterable[Finding], total: int) -> list[Finding]:
    """The first places of one kind, and a count of all if there are more."""
    found = list(itertools.islice(places, MAX_FINDINGS))
    if total > len(found):
        message = f"There are {total:,} such places in all; the first {len(found)} are listed."
        found.append(Finding(found[0].kind, found[0].severity, message))
    return found


class Skipped(msgspec.Struct, frozen=True):
    """A file (`episode` is None) or an episode that `--skip-bad` went on without."""

    file: str
    episode: str | None
    reason: str

    @classmethod
    def of(cls, error: EpistoreError) -> "Skipped":
        place = {"line": error.line, "field": error.field, "row": error.row}
        words = [f"{label} {value}:" for label, value in place.items() if value is not None]
        episode = None if error.episode is None else str(error.episode)
        return cls(error.file or "", episode, " ".join([*words, error.cause, *error.details]))
