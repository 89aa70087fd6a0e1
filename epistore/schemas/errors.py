"""Errors that name the place, the cause and the remedy."""

from collections.abc import Sequence
from typing import Self, TypedDict, Unpack

from epistore.schemas.failures.flags import as_call, as_keywords, shell_line
from epistore.schemas.wording import choices, printable


class Place(TypedDict, total=False):
    """Where in the data an error is."""

    file: object
    line: int | None
    episode: str | int | None
    field: str | None
    row: int | None


class EpistoreError(Exception):
    """Base of every error that epistore raises on purpose. Its text is safe to print in a terminal.

    The arguments are kept as attributes. A part of the place that is not known is None.

    Attributes:
        cause: What is wrong.
        remedy: What to do about it. It may be empty.
        details: Further lines, such as the files that disagree.
        flags: The command-line words to add that are the best guess at a remedy, such as
            `["--map", "u=action"]`. Empty where no flag would help.
        sequels: Lines on the further errors that were met when `flags` were tried.
        lists_contents: Whether `details` tell what the file holds.
        leaves_nothing: Whether a filter or an edit left no episode, which `append` takes for no fault.
        file: The path or URL at fault.
        line: The line of a text file.
        episode: The episode's name, or its number where it has no name.
        field: The field's name.
        row: The row of that field.
        exit_status: What the command line exits with: 2 for wrong usage, and otherwise 1.
    """

    exit_status = 1
    lists_contents = False

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        file: object = None,
        episode: str | int | None = None,
        field: str | None = None,
        row: int | None = None,
        line: int | None = None,
        details: Sequence[str] = (),
        flags: Sequence[str] = (),
        leaves_nothing: bool = False,
    ) -> None:
        super().__init__(cause)
        self.leaves_nothing = leaves_nothing
        self.cause, self.remedy = cause, remedy
        self.details, self.flags = list(details), list(flags)
        self.sequels: list[str] = []
        self.file = None if file is None else str(file)
        self.episode, self.field, self.row, self.line = episode, field, row, line

    def at(self, **place: Unpack[Place]) -> Self:
        """Fills in the parts of the place that the code which raised the error could not know.

        Args:
            **place: Any of `file`, `line`, `episode`, `field` and `row`. A part that is set already stays.
        """
        for part, value in place.items():
            if value is not None and getattr(self, part) is None:
                setattr(self, part, str(value) if part == "file" else value)
        return self

    def __str__(self) -> str:
        if not self.flags:
            return self.explanation
        offer = f"Try adding {as_call(as_keywords(self.flags))} (as flags: {shell_line(self.flags)})."
        return f"{self.explanation}\n{printable(offer)}"

    @property
    def explanation(self) -> str:
        """The place, the cause, the details and the remedy, without the offer of `flags`."""
        parts = {"line": self.line, "episode": self.episode, "field": self.field, "row": self.row}
        words = [f"{label} {value}" for label, value in parts.items() if value is not None]
        place = ", ".join(words if self.file is None else [self.file, *words])
        head = f"{place}: {self.cause}" if place else self.cause
        # torch raises a worker's error again, with the whole traceback as its only argument.
        is_relayed = head.startswith(f"Caught {type(self).__name__} ") and "\nOriginal Traceback" in head
        heads = head.split("\n") if is_relayed else [head]
        lines = [*heads, *(f"  {detail}" for detail in self.details), self.remedy, *self.sequels]
        return "\n".join(printable(line) for line in lines if line)


class DataError(EpistoreError, ValueError):
    """A source is damaged, inconsistent or past a limit."""


class UnrelatedFile(DataError):
    """A file holds no episodes at all. In a folder it is ignored, and named as ignored."""


class StoreError(EpistoreError):
    """A store is missing, damaged, too new or was replaced, or cannot be written."""


class RemoteError(EpistoreError):
    """Object storage refused a request, or did not answer."""


class UsageError(EpistoreError, ValueError):
    """An argument or flag is wrong."""

    exit_status = 2


class BudgetExhausted(EpistoreError):
    """The episodes' budgets cannot fill another batch."""


class ProducerError(EpistoreError, RuntimeError):
    """The process that fills a live source raised, died or ended too early."""


class EpistoreWarning(UserWarning):
    """Something in the data that deserves a look before training."""


def unknown_name(what: str, name: str, known: Sequence[str]) -> UsageError:
    return UsageError(f"there is no {what} named '{name}'.", choices(name, known))


def missing_extra(packages: str, extra: str) -> str:
    """The remedy for a missing package, or for several with spaces between their names."""
    *others, last = packages.split()
    lacking = f"{', '.join(others)} and {last}, which are" if others else f"{last}, which is"
    return (
        f"This needs {lacking} not installed. Run `pip install {packages}`, "
        f'or `pip install ".[{extra}]"` in a clone of epistore.'
    )
