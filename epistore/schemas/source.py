"""The one interface through which every format, and the store itself, is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.findings import REMEDIES, Finding, Skipped
from epistore.schemas.packets import CodedFrame
from epistore.schemas.recipe import Recipe

Item = TypeVar("Item")
Result = TypeVar("Result")


class Origin(msgspec.Struct, frozen=True):
    """A file or folder that episodes came from, with what it says of them all (such as `env_args`).

    Args:
        path: The path, as the user named it.
        format: The name of its `Format`.
        size: Its bytes. epistore fills this in.
        fingerprint: A digest of its files' names, sizes and times. epistore fills this in.
        metadata: JSON values that the store keeps. `fps` is the number of steps in a second.
        commit: For a source on the hub, the commit that was read. epistore fills this in.
    """

    path: str
    format: str
    size: int = 0
    fingerprint: str = ""
    metadata: dict[str, Any] = {}
    commit: str = ""


@dataclass
class Account:
    """What was understood, changed, left out and skipped on the way from the files to the fields.

    Attributes:
        notes: Sentences on how the data was understood.
        findings: What deserves a look before training.
        skipped: What `--skip-bad` left out, and why.
        left_out: The source's own name for each field that was not kept.
        understood: The source's names that went into other fields.
        ignored: Paths that have no recordings.
        companions: Paths that a source read beside its own, and that so do not count as ignored.
        selected: The fields whose columns `--select` has chosen in each source, before the merge.
    """

    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    left_out: dict[str, str | None] = field(default_factory=dict)
    understood: set[str] = field(default_factory=set)
    ignored: list[str] = field(default_factory=list)
    companions: set[str] = field(default_factory=set)
    selected: set[str] = field(default_factory=set)

    def note(self, text: str) -> None:
        """Tells the user, once, how something was understood.

        Args:
            text: A whole sentence.
        """
        if text not in self.notes:
            self.notes.append(text)

    def extend(self, other: "Account") -> None:
        """Adds all that another account holds.

        Args:
            other: The account of another file or step.
        """
        for note in other.notes:
            self.note(note)
        self.understood |= other.understood
        self.ignored += other.ignored
        self.companions |= other.companions
        self.selected |= other.selected
        self.findings += other.findings
        self.skipped += other.skipped
        self.left_out |= other.left_out

    def warn(self, kind: str, message: str) -> None:
        """Adds a finding.

        Args:
            kind: One of the kinds that `inspect` knows, such as "left_out" or "ambiguous".
            message: A whole sentence that names the place.
        """
        self.findings.append(Finding(kind, "warning", message, remedy=REMEDIES.get(kind)))

    def skip_or_raise(self, error: DataError, recipe: Recipe) -> None:
        """Raises an error, or with `skip_bad` lists its file or episode as skipped.

        Args:
            error: What is wrong, with its place.
            recipe: The options of the job.
        """
        if not recipe.skip_bad:
            raise error
        self.skipped.append(Skipped.of(error))


@dataclass(frozen=True)
class ScanContext:
    """What a format gets beside its path.

    Args:
        recipe: The options. `recipe.options(Group)` gives a format its own.
        scratch: A folder for temporary files, which lives as long as the job.
        runner: What `map` hands its work to. Without one, it works in this process.
        only_looking: Whether nothing will be stored, as in `inspect`.
        processors: The functions that the caller gave as options, by name. They stay in its process.
        is_partial: Whether only the files of the episodes that the recipe lists were downloaded.
    """

    recipe: Recipe
    scratch: Path
    runner: Callable[[Any, Any, Any], list[Any]] | None = None
    only_looking: bool = False
    processors: Mapping[str, Any] = field(default_factory=dict)
    is_partial: bool = False

    def map(self, function: Callable[["ScanContext", Item], Result], items: Sequence[Item]) -> list[Result]:
        """`function(context, item)` for each item, on several cores where they are free.

        Args:
            function: A function at the top level of its module, so that other processes can import it.
            items: Values that can be pickled.
        """
        if self.runner is None:
            return [function(self, item) for item in items]
        return self.runner(function, replace(self, runner=None), items)


class Source(ABC):
    """Episodes end to end, as named fields that share a time axis.

    A source is picklable, opens its files on demand, and gives the same rows every time. The arrays
    that it returns have the dtype and shape of their field and belong to the caller.
    """

    fields: Mapping[str, Field]  # one row per step; `next_obs/x` is a field like any other
    episode_fields: Mapping[str, Field] = {}  # one row per episode
    episodes: Episodes
    origins: Sequence[Origin]
    account: Account
    reads_together = False  # true where reading several vector fields costs little more than one
    action_parts: Sequence[str] = ()  # where a convention says which `action/` fields are joined, and how
    spoiled: Mapping[int, Skipped] = {}  # with `skip_bad`, the episodes that have a bad row, and must go
    is_part = False  # true for what `take_episodes` has made

    @abstractmethod
    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        """Rows `start:stop` of some fields, counted over all episodes.

        Args:
            names: Keys of `fields`.
            start: The first row.
            stop: The row after the last.
        """

    def read_jpeg(self, name: str, start: int, stop: int) -> list[bytes]:
        """The rows of a field whose `coding` is jpeg, as they are.

        Args:
            name: A key of `fields`.
            start: The first row.
            stop: The row after the last.
        """
        raise KeyError(name)

    def read_packets(self, name: str, start: int, stop: int) -> list[CodedFrame]:
        """The rows of a field whose `coding` is packets, each with the packets that decode to it.

        Args:
            name: A key of `fields`.
            start: The first row.
            stop: The row after the last.
        """
        raise KeyError(name)

    def read_final(self, name: str, episodes: Ints) -> Array:
        """The row after the last step, for episodes that `episodes.finals[name]` marks.

        Args:
            name: A key of `episodes.finals`.
            episodes: The episodes' places in this source.
        """
        raise KeyError(name)

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        """One of `episode_fields`, for some episodes.

        Args:
            name: A key of `episode_fields`.
            episodes: The episodes' places in this source.
        """
        raise KeyError(name)

    def attributes(self, episode: int) -> dict[str, Any]:
        """Whatever else the source says of one episode, as JSON values.

        Args:
            episode: The episode's place in this source.
        """
        return {}

    def close(self) -> None:  # noqa: B027 (a source with no handles has nothing to close)
        """Drops open handles. A later read opens them again."""

    def take_episodes(self, chosen: Ints) -> "Source":
        """Some episodes as a source that holds nothing of the others, to be sent to a worker.

        It is optional, and not inherited. A source without it is sent whole, once to each worker.

        Args:
            chosen: The episodes' places in this source, rising. There is at least one.
        """
        raise NotImplementedError

    def members(self) -> Sequence["Source"]:
        """The files and stores that were joined into this source, each as it was scanned."""
        return [self]

    def read_groups(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """`names` in the groups that are best read by one call each.

        Args:
            names: Keys of `fields`.
        """
        together = tuple(n for n in names if self.reads_together and self.fields[n].kind != "image")
        return [*([together] if together else []), *((name,) for name in names if name not in together)]

    @property
    def label(self) -> str:
        """What the user named it by."""
        return self.origins[0].path

    def episode_label(self, episode: int) -> str:
        """An episode's name, with its file where there are several.

        Args:
            episode: The episode's place in this source.
        """
        name = self.episodes.names[episode]
        if len(self.origins) == 1:
            return name
        return f"{name} of {self.origins[self.episodes.origins[episode]].path}"
