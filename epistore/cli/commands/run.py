"""`epistore run`."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from epistore.cli.console import console, print_json, printing, reporting, say
from epistore.cli.options import Debug, Json, Workers
from epistore.cli.progress import shown_progress


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file of datasets.")],
    *,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail a dataset that has findings, and do not write it.")
    ] = False,
    fail_on: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Fail on this kind of finding. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Accept a kind, or KIND:FIELD. Repeatable.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results as JUnit XML.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Bring the stores and statistics of many datasets up to date."""
    with reporting(as_json, debug):
        from epistore.cli.printing.run import say_result, show_run
        from epistore.jobs.run import run as job

        with _tracebacks(job.__name__, debug), shown_progress() as progress:
            report = job.run(
                file,
                strict=strict,
                fail_on=fail_on or (),
                ignore=ignore or (),
                junit=junit,
                workers=workers,
                progress=progress,
                on_result=say_result,
            )
        if as_json:
            print_json(report.to_json())
        else:
            with printing():
                show_run(console(), report)
        if not report.ok:
            raise typer.Exit(1)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


@contextlib.contextmanager
def _tracebacks(module: str, debug: bool) -> Iterator[None]:
    """The job goes on after an error, and logs its traceback for --debug."""
    logger, handler = logging.getLogger(module), _Saying()
    if debug:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
