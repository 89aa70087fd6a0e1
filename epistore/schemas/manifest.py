"""The manifest: what a finished store says of itself."""

from typing import Any, Literal

import msgspec

from epistore.schemas.fields import Field
from epistore.schemas.findings import Skipped
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Origin
from epistore.schemas.windows import WindowSpec

Encoding = Literal["raw", "zstd", "lz4", "jpeg", "text"]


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
    game_mapping: dict[str, int] = {}
    integrity: str = ""
