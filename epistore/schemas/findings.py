"""What a command has to tell about the data: findings, and what it skipped."""

from typing import Literal

import msgspec

from epistore.schemas.errors import EpistoreError


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something wrong or suspect, with its place where it has one."""

    kind: str
    severity: Literal["error", "warning"]
    message: str
    field: str | None = None
    episode: int | None = None
    episode_name: str | None = None
    step: int | None = None


class Skipped(msgspec.Struct, frozen=True):
    """A file (`episode` is None) or an episode that `--skip-bad` went on without."""

    file: str
    episode: str | None
    reason: str

    @classmethod
    def of(cls, error: EpistoreError) -> "Skipped":
        place = {"field": error.field, "row": error.row}
        words = [f"{label} {value}:" for label, value in place.items() if value is not None]
        episode = None if error.episode is None else str(error.episode)
        return cls(error.file or "", episode, " ".join([*words, error.cause, *error.details]))
