"""The manifest: what a finished store says of itself."""

from typing import Any, Literal

import msgspec

from epistore.schemas.episodes import GAME
from epistore.schemas.fields import Field
from epistore.schemas.findings import Finding, Skipped
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Origin
from epistore.schemas.windows import WindowSpec

Encoding = Literal["raw", "zstd", "lz4", "jpeg", "video", "text"]
LabelNumbers = dict[str, dict[str, int]]  # for each label, the numbers of its texts, from 1
_FOUND_ANEW = ("non_finite", "unsplit", "frame_rate")  # kinds that depend on the episodes and options chosen


class Append(msgspec.Struct, frozen=True):
    """One run of `append`. `earlier_id` is the id that the store had before it."""

    first_episode: int
    earlier_id: str
    skip_bad: bool


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """docs/store.md specifies each key."""

    format_version: int
    store_id: str
    written_by: str
    episodes: int
    steps: int
    fields: dict[str, Field]
    encodings: dict[str, Encoding]
    next_fields: dict[str, str]
    final_fields: dict[str, Literal["all", "some"]]
    episode_fields: dict[str, Field]
    splits: dict[str, int]
    obs_keys: tuple[str, ...]
    windows: WindowSpec | None
    recipe: Recipe
    sources: list[Origin]
    metadata: dict[str, Any]
    notes: list[str]
    left_out: list[str]
    skipped: list[Skipped]
    findings: list[Finding] = []
    game_mapping: dict[str, int] = {}
    label_mappings: dict[str, dict[str, int]] | msgspec.UnsetType = msgspec.UNSET
    appends: list[Append] | msgspec.UnsetType = msgspec.UNSET
    integrity: str = ""

    @property
    def inherited_findings(self) -> list[Finding]:
        """The findings that also hold for whatever is made from this store."""
        return [finding for finding in self.findings if finding.kind not in _FOUND_ANEW]

    @property
    def label_numbers(self) -> LabelNumbers:
        """Games have a key of their own in the manifest, and all other labels share one."""
        games = {GAME: self.game_mapping} if self.game_mapping else {}
        return games | (self.label_mappings or {})

    def with_label_numbers(self, numbers: LabelNumbers) -> "Manifest":
        others = {name: own for name, own in numbers.items() if name != GAME}
        games = numbers.get(GAME, {})
        return msgspec.structs.replace(self, game_mapping=games, label_mappings=others or msgspec.UNSET)
