"""`epistore view`."""

import contextlib
import os
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from epistore.cli.console import printing, reporting, say
from epistore.cli.options import Config, Debug, Paths, Workers, recipe_flags
from epistore.cli.progress import shown_progress
from epistore.schemas.errors import UsageError, missing_extra
from epistore.schemas.wording import counted

_SCREEN_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


@recipe_flags(without=("Storing",))
def view(
    paths: Paths,
    *,
    edits: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The CSV or JSON file of marks. Default: one in this folder."),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port on 127.0.0.1. Default: a free one.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Hide a kind of finding. Repeatable.")
    ] = None,
    all_frames: Annotated[
        bool, typer.Option("--all-frames", help="Check every frame, however many.")
    ] = False,
    config: Config = None,
    workers: Workers = None,
    debug: Debug = False,
    options: dict[str, Any],
) -> None:
    """Play every episode in a browser, and mark those to drop, trim or retitle."""
    with reporting(as_json=False, debug=debug), contextlib.ExitStack() as stack:
        _require_extra()
        from epistore.jobs.view import run as job
        from epistore.jobs.view.command import ConvertCommand
        from epistore.jobs.view.server import listen, serve

        listener = stack.enter_context(listen(port))
        command = ConvertCommand.of(paths, config, options)
        with shown_progress() as progress:
            opening = job.open_review(command, edits, ignore or (), all_frames, workers, progress)
            review = stack.enter_context(opening)
        marks = review.marks

        def announce(url: str) -> None:
            say(f"Marks are saved in {marks.path}. Press Ctrl-C to stop.")
            _print(url)
            if not no_browser:
                _open_browser(url)

        serve(review, listener, announce)
        if marked := marks.read():
            say(f"\n{marks.path} has marks for {counted(len(marked), 'episode')}. To apply them, run:")
            _print(command.line(marks.path))
        else:
            say("\nNo episode is marked.")


def _require_extra() -> None:
    if absent := [name for name in ("aiohttp", "cachetools") if find_spec(name) is None]:
        raise UsageError("view runs a server.", missing_extra(" ".join(absent), "view"))


def _print(line: str) -> None:
    with printing():
        print(line)


def _open_browser(url: str) -> None:
    """Without a screen, Python would start a text browser in this terminal."""
    import webbrowser

    if sys.platform == "darwin" or any(map(os.environ.get, _SCREEN_VARIABLES)):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()  # some browsers block
