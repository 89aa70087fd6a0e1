"""What the commands return, and print with `--json`. docs/commands.md explains the keys."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from epistore.schemas.findings import Finding, Skipped
from epistore.schemas.source import Origin
from epistore.schemas.wording import counted


class FieldReport(msgspec.Struct, kw_only=True):
    """One field of a report.

    Attributes:
        dtype: A NumPy dtype's name, or `str` for text.
        shape: The shape of one step.
        role: Such as `observation`, `action` or `reward`.
        kind: `array`, `image` or `text`.
        bytes: The size of all its rows when decoded; 0 for text.
        columns: A name for each dimension, if the source has them.
        source_name: The source's own name for it, where that differs.
        final: Whether episodes have a row of it after their last step.
        encoding: How a store holds it.
        stored_bytes: Its size in a store.
        min: Its least finite value. Only `inspect` reads the values.
        max: Its greatest finite value.
    """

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
    """How many steps the episodes have."""

    min: int
    median: float
    mean: float
    max: int
    histogram: list[Bin]


class WindowReport(msgspec.Struct):
    """How many windows the three horizons give, and how many episodes are too short for one."""

    count: int
    pred_horizon: int
    obs_horizon: int
    action_horizon: int
    episodes_too_short: int


class GameReport(msgspec.Struct):
    """A game's `id` in the game mapping, and its size. `hours` is None where a frame rate is unknown."""

    id: int
    episodes: int
    steps: int
    hours: float | None


class GamepadReport(msgspec.Struct):
    """How the controls of a gamepad log are used.

    Attributes:
        layout: The name of the order of the action's columns.
        games: Each game, by name.
        buttons: For each button, the share of the steps in which it is down.
        sticks: For each axis, its least and greatest value.
        idle_share: The share of the steps in which no control is used.
    """

    layout: str
    games: dict[str, GameReport]
    buttons: dict[str, float]
    sticks: dict[str, tuple[float, float]]
    idle_share: float


class ChatReport(msgspec.Struct, kw_only=True):
    """What a set of conversations holds.

    Attributes:
        tokenizer: The tokenizer's name.
        items: The number of rows: conversations, prompts or preference pairs.
        pairs: How many of the items are pairs.
        percentiles: Tokens in an episode, from `p50` to `p100`.
        trained_share: The share of the tokens that the loss covers.
        tasks: The number of items of each task.
        roles: For each role, its number of `messages` and of `tokens`.
        max_length: The limit on tokens, if there is one.
        over_long: How many items are past that limit.
        duplicates: How many items repeat an earlier one.
    """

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
    """The one episode that `inspect` was asked for.

    Attributes:
        index: Its number in the sources, as `episodes=` takes it.
        name: Its name, such as `demo_3`.
        steps: Its length.
        ending: `terminated`, `truncated`, `unfinished` or `unknown`.
        task: Its instruction, if it has one.
        splits: The splits that it is in.
        curves: The first dimensions of its actions, rewards and observations.
        dimensions: How many such dimensions there are in all.
        messages: A conversation's messages, each with `role`, `content`, `tokens` and `trained`.
        findings: All its findings and hints.
    """

    index: int
    name: str
    steps: int
    ending: str
    task: str | None
    splits: list[str]
    curves: list[Curve]
    dimensions: int
    messages: list[dict[str, Any]]
    findings: list[Finding] = []


class Nouns(msgspec.Struct, frozen=True):
    """What one episode and one step of the data are called, such as `conversation` and `token`."""

    episode: str = "episode"
    step: str = "step"

    def amount(self, episodes: int, items: Mapping[str, int]) -> str:
        """Such as `3 episodes`, or `1 conversation and 2 preference pairs`.

        Args:
            episodes: The number of episodes.
            items: A report's `items`, which are told instead if there are any.
        """
        counts = items or {self.episode: episodes}
        return " and ".join(counted(count, noun) for noun, count in counts.items())


class _Document(msgspec.Struct):
    def to_json(self) -> dict[str, Any]:
        """The report as plain dicts and lists, as `--json` prints it."""
        return dict(msgspec.to_builtins(self))


class Report(_Document, kw_only=True):
    """What `inspect` returns: what a store or a source holds, and what is wrong with it.

    Attributes:
        path: The store or the sources.
        format: `epistore` for a store, and otherwise the formats of the sources.
        episodes: The number of episodes.
        steps: The number of steps in all of them.
        bytes: The size on disk.
        files: The number of files.
        fields: The fields that have a row for each step, by name.
        episode_fields: The fields that have a row for each episode.
        obs_keys: The observations that datasets join by default, in their order.
        splits: The number of episodes in each split.
        lengths: How long the episodes are.
        endings: The number of episodes that end in each way.
        tasks: The number of episodes of each task.
        windows: The windows that the horizons give, or None if there are to be none.
        stats: The names of a store's sets of statistics.
        metadata: What all sources say alike, such as `env_args`.
        sources: The files and folders that the episodes came from.
        notes: What was understood or changed on the way.
        left_out: The fields that were not taken.
        skipped: The files and episodes that `skip_bad` went on without.
        findings: What is wrong or suspect: the errors and warnings.
        game_mapping: The id of each game.
        gamepad: The section on a gamepad log's controls.
        chat: The section on conversations.
        episode: The section on the one episode that was asked for.
        ignored: For each rule of `ignore`, how many findings it covered.
        nouns: What its episodes and steps are called.
        hints: The findings of the severity `hint`: episodes that are unlike the rest.
        failed: For each rule of `fail_on` that any finding or hint meets, how many do.
        returns: Percentiles of the episodes' sums of rewards, from `p0` to `p100`. Only `inspect` has them.
        items: How many there are of each kind of item, if some are several episodes, as a preference pair is.
    """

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
    nouns: Nouns = Nouns()
    hints: list[Finding] = []
    failed: dict[str, int] = {}
    returns: dict[str, float] = {}
    items: dict[str, int] = {}

    @property
    def is_clean(self) -> bool:
        """Whether nothing was found or skipped, but for what is ignored. `--strict` asks for this.

        A hint counts only if `fail_on` names it.
        """
        if self.failed:
            return False
        return not self.findings and (not self.skipped or "skipped" in self.ignored)


class ConvertReport(Report, kw_only=True):
    """What `convert` returns: a `Report` of the new store, with how it was made.

    Attributes:
        dry_run: Whether nothing was written. `bytes` and `files` are then estimates.
        seconds: How long it took.
        load: Python code that loads the store for training.
        up_to_date: Whether the store was there already, made from the same sources and recipe.
        total_tasks: Into how many tasks the writing was divided.
        resumed_tasks: How many of those an earlier run had done.
        outcome: What was done, or in a dry run would be. `rejected` is in the report of a `strict` error.
        reasons: Why the store had to be written, such as the sources that have changed.
    """

    dry_run: bool
    seconds: float
    load: str
    up_to_date: bool = False
    total_tasks: int = 0
    resumed_tasks: int = 0
    outcome: Literal["built", "rebuilt", "up_to_date", "rejected", "appended"] = "built"
    reasons: list[str] = []


class AppendReport(ConvertReport, kw_only=True):
    """What `append` returns: a `ConvertReport` of the whole store, with what this run added to it.

    Attributes:
        added_episodes: How many episodes are new. They are the store's last.
        added_steps: Their steps.
        already_there: The sources that were passed over, since the store has them.
        reused_bytes: The size of the chunk files that were taken over as they were.
        earlier_stats: The sets of statistics that were fitted before this run, without its episodes.
        added_items: How many of `items` are new.
    """

    added_episodes: int = 0
    added_steps: int = 0
    already_there: list[str] = []
    reused_bytes: int = 0
    earlier_stats: list[str] = []
    added_items: dict[str, int] = {}


class VerifyReport(_Document, kw_only=True):
    """What `verify` returns.

    Attributes:
        path: The store.
        ok: Whether every check passed.
        checked: What was checked.
        files: The number of chunks.
        bytes: Their size.
        image_errors: For each lossy field, the largest mean error of a frame against the sources, out of 255.
        findings: What is damaged, or differs from the sources.
    """

    path: str
    ok: bool = False
    checked: list[str] = []
    files: int = 0
    bytes: int = 0
    image_errors: dict[str, float] = {}
    findings: list[Finding] = []


class ExportReport(_Document, kw_only=True):
    """What `export` returns.

    Attributes:
        path: The file or folder that was written.
        format: Its format.
        episodes: The number of episodes.
        steps: The number of steps in all of them.
        bytes: Its size on disk.
        files: Its number of files.
        seconds: How long it took.
        notes: What was understood or changed on the way.
        left_out: The fields that were not taken, and what the format cannot hold.
        skipped: The files and episodes that `skip_bad` went on without.
        findings: What is suspect.
        renamed: The name in the export of each field that has another name there.
        nouns: What its episodes and steps are called.
        items: As in a `Report`. It is empty if the format had to leave episodes out.
    """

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
    renamed: dict[str, str] = {}
    nouns: Nouns = Nouns()
    items: dict[str, int] = {}
