"""What `diff` returns, and prints with `--json`. `a` is always the first dataset, and `b` the second."""

import math
from typing import Any, Literal

import msgspec

from epistore.schemas.reports import Nouns


class Dataset(msgspec.Struct, frozen=True):
    """One of the two that were compared."""

    path: str
    episodes: int
    steps: int


class FieldChange(msgspec.Struct, frozen=True):
    """One respect in which a field differs. For `added` and `removed`, its side has the dtype and shape."""

    field: str
    change: Literal["added", "removed", "dtype", "shape", "columns", "labels", "final"]
    a: Any
    b: Any


class MetadataChange(msgspec.Struct, frozen=True):
    """Something that a file says of all its episodes, such as `fps`. None where a side lacks it."""

    key: str
    a: Any
    b: Any


class EpisodeName(msgspec.Struct, frozen=True):
    """An episode, with the number that `inspect` shows."""

    number: int
    name: str


class Unpaired(EpisodeName, frozen=True):
    """An episode that only one side has. `copy_of` is another of that side with the same content."""

    copy_of: EpisodeName | None = None


class Pair(msgspec.Struct, frozen=True):
    """The same episode on both sides."""

    a: EpisodeName
    b: EpisodeName


class EpisodeChange(Pair, frozen=True):
    """How an episode's content differs.

    Attributes:
        fields: For each field that differs, the first step at which it does. That is None for a field
            that has one row for each episode, and the episode's length for a final observation.
        labels: Both values of its `length`, `task`, `ending` or a label, where they differ.
        attributes: The keys of the attributes that differ, such as `success`.
    """

    fields: dict[str, int | None]
    labels: dict[str, tuple[Any, Any]]
    attributes: list[str]


class SplitMove(msgspec.Struct, frozen=True):
    """Episodes that were in the splits `a`, and are in the splits `b`."""

    a: list[str]
    b: list[str]
    episodes: list[Pair]


class LossyCamera(msgspec.Struct, frozen=True):
    """A camera whose pixels differ, and that at least one side holds in a lossy form.

    Attributes:
        field: Its name.
        a: `lossless`, `jpeg` or `video`.
        b: Likewise.
        episodes: How many count as changed in it.
        error: The largest mean error of a frame that was compared, in levels of 255.
        allowed_for: Whether the loss of a store's own encoding was kept from counting as a change.
    """

    field: str
    a: str
    b: str
    episodes: int
    error: float
    allowed_for: bool


class Drift(msgspec.Struct, frozen=True):
    """One column's statistics over all steps of each side. A number that does not exist is None.

    Attributes:
        field: The field's name.
        column: The column's name, or its number where it has none.
        mean: Of each side.
        std: Of each side.
        shift: The move of the mean in standard deviations of A, or of B where A is constant.
        spread: B's standard deviation over A's.
    """

    field: str
    column: str | int
    mean: tuple[float | None, float | None]
    std: tuple[float | None, float | None]
    shift: float | None
    spread: float | None

    @property
    def size(self) -> float:
        """The larger of the changes of the mean and of the deviation, in standard deviations."""
        if self.shift is None or self.spread is None:
            return 0 if (self.mean[0], self.std[0]) == (self.mean[1], self.std[1]) else math.inf
        return max(abs(self.shift), abs(self.spread - 1))


class DiffReport(msgspec.Struct, kw_only=True):
    """What `diff` returns: how the dataset `b` differs from `a`.

    Attributes:
        equal: Whether nothing differs.
        a: The first dataset.
        b: The second.
        nouns: What an episode and a step are called in this data.
        fields: The fields that were added, removed or changed.
        metadata: The keys of the files' metadata that differ.
        unchanged: How many episodes have the same content on both sides, whatever their name and place.
        added: The episodes that only `b` has.
        removed: Those that only `a` has.
        changed: Those whose content differs.
        renamed: Those whose name differs.
        renumbered: Those in which a counter such as `episode_index` differs.
        reordered: The fewest that would have to move for both sides to have the same order.
        splits: The episodes that are in other splits.
        lossy: The cameras in which a lossy encoding changes, or may have changed, the pixels.
        drift: The columns whose statistics differ, the largest change first.
        notes: How the sides were read, and what was not compared.
    """

    equal: bool = False
    a: Dataset
    b: Dataset
    nouns: Nouns
    fields: list[FieldChange]
    metadata: list[MetadataChange]
    unchanged: int
    added: list[Unpaired]
    removed: list[Unpaired]
    changed: list[EpisodeChange]
    renamed: list[Pair]
    renumbered: list[Pair]
    reordered: list[Pair]
    splits: list[SplitMove]
    lossy: list[LossyCamera]
    drift: list[Drift] = []
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        """The report as plain dicts and lists, as `--json` prints it."""
        return dict(msgspec.json.decode(msgspec.json.encode(self)))
