"""Progress on stderr: a bar in a terminal, and an occasional plain line in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from epistore.cli.console import console, say
from epistore.schemas.failures import interrupts
from epistore.schemas.progress import Progress, Unit
from epistore.schemas.wording import byte_size

_LOG_SECONDS = 10


class _Meter(Progress):
    def start(self, label: str, total: int, unit: Unit) -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done = 0
        self.started = time.monotonic()
        self.show()

    def advance(self, amount: int) -> None:
        super().advance(amount)
        self.done += amount
        self.show()

    def warn(self, message: str) -> None:
        say(message, "Warning", "bold yellow")

    def show(self) -> None:
        raise NotImplementedError

    def status(self) -> str:
        """Such as `410 MB of 1.3 GB, 520 MB/s, 0:02 left`."""

        def amount(number: float) -> str:
            return byte_size(number) if self.unit == "bytes" else f"{number:,.0f} {self.unit}"

        done = byte_size(self.done) if self.unit == "bytes" else f"{self.done:,.0f}"
        text = f"{done} of {amount(self.total)}"
        if not self.done:
            return text
        rate = self.done / max(time.monotonic() - self.started, 1e-6)
        minutes, seconds = divmod(round(max(0, self.total - self.done) / rate), 60)
        return f"{text}, {amount(rate)}/s, {minutes}:{seconds:02} left"


class _Log(_Meter):
    def __init__(self) -> None:
        self._due = time.monotonic() + 1

    def show(self) -> None:
        if self.done and time.monotonic() >= self._due:
            self._due = time.monotonic() + _LOG_SECONDS
            print(f"{self.label}: {self.status()}", file=sys.stderr, flush=True)


class _Bar(_Meter):
    def __init__(self, display: Any) -> None:
        self._display = display
        self._task = display.add_task("Starting", total=None, status="")

    def show(self) -> None:
        values = {"description": self.label, "total": self.total, "completed": self.done}
        self._display.update(self._task, **values, status=self.status())


@contextlib.contextmanager
def shown_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        with interrupts.watched():  # so that no report is printed
            yield _Log()
        return
    from rich import progress

    columns = "{task.description}", progress.BarColumn(20), "{task.fields[status]}"
    display = progress.Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False)
    with display, interrupts.watched():
        yield _Bar(display)
