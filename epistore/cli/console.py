"""Printing, and turning errors into a message and an exit status."""

import contextlib
import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer

from epistore.cli.offers import message_of, offered_flags
from epistore.schemas.errors import EpistoreError, EpistoreWarning, StoreError
from epistore.schemas.failures import interrupts
from epistore.schemas.failures.full_disk import writing
from epistore.schemas.failures.unexpected import explained
from epistore.schemas.wording import printable

if TYPE_CHECKING:
    from rich.console import Console


def console(stderr: bool = False) -> "Console":
    """A console that takes every string literally: names come from the data."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str, label: str = "", style: str = "") -> None:
    """A message on stderr. It is not wrapped, so that paths and flags can be copied."""
    from rich.text import Text

    lines = "\n".join(map(printable, message.split("\n")))
    console(stderr=True).print(Text.assemble((f"{label}: " if label else "", style), lines), soft_wrap=True)


def print_json(document: Any) -> None:
    with printing():
        print(json.dumps(document, indent=2, allow_nan=False))


def show(report: Any, as_json: bool) -> None:
    """Prints a job's report on stdout."""
    if as_json:
        print_json(report.to_json())
    else:
        from epistore.cli.printing.reports import show_report

        with printing():
            show_report(console(), report)


def print_error_json(error: EpistoreError, beside: dict[str, Any] | None = None) -> None:
    """`beside` has further keys for the document."""
    place = {part: getattr(error, part) for part in ("file", "line", "episode", "field", "row")}
    described = {
        "type": type(error).__name__,
        "message": message_of(error),
        **place,
        "try": offered_flags(error),
    }
    with contextlib.suppress(StoreError, BrokenPipeError):  # stderr has the error, even if stdout is lost
        print_json({"error": described, **(beside or {})})


@contextlib.contextmanager
def printing() -> Iterator[None]:
    """Surrounds writing to stdout, so that a failure shows here and not while Python exits."""
    with writing("stdout"):
        try:
            yield
            sys.stdout.flush()
        except OSError:
            _discard_stdout()
            raise


def _discard_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def reporting(as_json: bool, debug: bool) -> Iterator[None]:
    """Runs a command's body. Its warnings are in its report, so Python's own display of them is off."""
    try:
        with warnings.catch_warnings(), interrupts.watched():
            warnings.simplefilter("ignore", EpistoreWarning)
            yield
    except typer.Exit:
        raise
    except KeyboardInterrupt as interrupt:
        logging.getLogger("asyncio").disabled = True  # zarr-python's reads are left pending
        notes = getattr(interrupt, "__notes__", ["Nothing that existed before was changed."])
        say(f"Interrupted. {' '.join(notes)}")
        raise typer.Exit(128 + signal.SIGINT) from None
    except BrokenPipeError:  # such as `| head`
        _discard_stdout()
        raise typer.Exit(128 + signal.SIGPIPE) from None
    except Exception as caught:
        if debug:
            say(traceback.format_exc())
        error = explained(caught)
        say(message_of(error), "Error", "bold red")
        if as_json:
            print_error_json(error)
        raise typer.Exit(error.exit_status) from None
