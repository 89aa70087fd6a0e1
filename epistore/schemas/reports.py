"""What the commands return, and print with `--json`. docs/commands.md explains the keys."""

from typing import Any

import msgspec

from epistore.schemas.findings import Finding, Skipped
from epistore.schemas.source import Origin


class FieldReport(msgspec.Struct, kw_only=True):
    dtype: str
    shape: tuple[int, ...]
    role: str
    kind: str
    bytes: int
    columns: tuple[str, ...] | None = None
    source_name: str | None = None
    final: bool = False
    encoding: str | None = None
    stored_bytes: int | None = None
    min: float | None = None
    max: float | None = None


class Bin(msgspec.Struct):
    """How many episodes have from `first` to `last` steps."""

    first: int
    last: int
    episodes: int


class Lengths(msgspec.Struct):
    min: int
    median: float
    mean: float
    max: int
    histogram: list[Bin]


class WindowReport(msgspec.Struct):
    count: int
    pred_horizon: int
    obs_horizon: int
    action_horizon: int
    episodes_too_short: int


class GameReport(msgspec.Struct):
    """`hours` is None where a frame rate is unknown."""

    id: int
    episodes: int
    steps: int
    hours: float | None


class GamepadReport(msgspec.Struct):
    """`buttons` has the share of steps in which each is down, and `sticks` each axis's range."""

    layout: str
    games: dict[str, GameReport]
    buttons: dict[str, float]
    sticks: dict[str, tuple[float, float]]
    idle_share: float


class ChatReport(msgspec.Struct, kw_only=True):
    """An item is a conversation, a prompt or a pair. `percentiles` are of tokens in an episode."""

    tokenizer: str
    items: int
    pairs: int
    percentiles: dict[str, int]
    trained_share: float
    tasks: dict[str, int]
    roles: dict[str, dict[str, int]]
    max_length: int | None
    over_long: int
    duplicates: int


class Curve(msgspec.Struct):
    """One dimension over an episode: the least and most of equal stretches, or None if not finite."""

    field: str
    label: str
    lows: list[float | None]
    highs: list[float | None]


class EpisodeReport(msgspec.Struct, kw_only=True):
    """`curves` are for the first of its `dimensions`, and `messages` for a conversation."""

    index: int
    name: str
    steps: int
    ending: str
    task: str | None
    splits: list[str]
    curves: list[Curve]
    dimensions: int
    messages: list[dict[str, Any]]


class Report(msgspec.Struct, kw_only=True):
    path: str
    format: str
    episodes: int
    steps: int
    bytes: int
    files: int
    fields: dict[str, FieldReport]
    episode_fields: dict[str, FieldReport]
    obs_keys: tuple[str, ...]
    splits: dict[str, int]
    lengths: Lengths
    endings: dict[str, int]
    tasks: dict[str, int]
    windows: WindowReport | None
    stats: list[str]
    metadata: dict[str, Any]
    sources: list[Origin]
    notes: list[str]
    left_out: list[str]
    skipped: list[Skipped]
    findings: list[Finding]
    game_mapping: dict[str, int]
    gamepad: GamepadReport | None = None
    chat: ChatReport | None = None
    episode: EpisodeReport | None = None
    ignored: dict[str, int] = {}

    @property
    def is_clean(self) -> bool:
        """What `--strict` asks for."""
        return not self.findings and (not self.skipped or "skipped" in self.ignored)

    def to_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class ConvertReport(Report, kw_only=True):
    """For a dry run, `bytes` and `files` are estimates."""

    dry_run: bool
    seconds: float
    load: str
    up_to_date: bool = False
    total_tasks: int = 0
    resumed_tasks: int = 0


class VerifyReport(msgspec.Struct, kw_only=True):
    """`image_errors` has, for each lossy field, a frame's largest mean error against the sources."""

    path: str
    ok: bool = False
    checked: list[str] = []
    files: int = 0
    bytes: int = 0
    image_errors: dict[str, float] = {}
    findings: list[Finding] = []

    def to_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class ExportReport(msgspec.Struct, kw_only=True):
    """`left_out` also names what the format cannot hold."""

    path: str
    format: str
    episodes: int
    steps: int
    bytes: int
    files: int
    seconds: float
    notes: list[str]
    left_out: list[str]
    skipped: list[Skipped]
    findings: list[Finding]

    def to_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))
