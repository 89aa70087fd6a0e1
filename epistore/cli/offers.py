"""The whole command that an error offers: what the user typed, and the flags that should get past it."""

from collections.abc import Collection, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from epistore.schemas.errors import EpistoreError
from epistore.schemas.failures.flags import as_keywords, shell_line
from epistore.schemas.options.base import flag


class Invocation(NamedTuple):
    """The words after `epistore`, and the flags that their command has."""

    words: Sequence[str] = ()
    known_flags: Collection[str] = ()


invocation = ContextVar("invocation", default=Invocation())  # noqa: B039 (it is immutable)


def offered_flags(error: EpistoreError) -> list[str]:
    """The error's flags, unless this command lacks one of them."""
    known = invocation.get().known_flags
    return error.flags if all(flag(name) in known for name in as_keywords(error.flags)) else []


def message_of(error: EpistoreError) -> str:
    """The error's text. Its last line is the command to run, where there is one."""
    flags = offered_flags(error)
    if not flags:
        return error.explanation
    words = list(invocation.get().words)
    end = words.index("--") if "--" in words else len(words)  # only paths may follow that
    command = shell_line(["epistore", *words[:end], *flags, *words[end:]])
    return f"{error.explanation}\nTry:\n  {command}"
