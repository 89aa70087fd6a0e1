"""Opening a store or a source for `view`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from epistore.jobs.inputs.opening import Found, find_sources
from epistore.jobs.inspect.examine import examine, open_to_examine
from epistore.jobs.inspect.judge import Judge
from epistore.jobs.outputs import check_output
from epistore.jobs.view.cameras import open_cameras
from epistore.jobs.view.command import ConvertCommand
from epistore.jobs.view.marks import Marks
from epistore.jobs.view.server import Review
from epistore.schemas.progress import Progress


@contextlib.contextmanager
def open_review(
    command: ConvertCommand,
    edits: Path | None,
    ignore: Sequence[str],
    all_frames: bool,
    workers: int | None,
    progress: Progress,
) -> Iterator[Review]:
    """Examines what `command` would convert, and keeps it open. `edits` is the file of marks, if given."""
    judge = Judge.of(ignore=ignore)
    found = find_sources(command.paths, command.config, command.options)
    edits = Path(edits or found.recipe.edits or command.default_edits()).expanduser()
    with open_to_examine(_without_edits(found), workers, progress) as opened:
        source = opened.source
        check_output(edits, opened.paths)
        marks = Marks(edits, source, opened.scanned, found.recipe)
        marks.read()  # a file that does not fit is refused before the long work
        examined = examine(opened, judge, all_frames=all_frames, workers=workers, progress=progress)
        with open_cameras(source) as cameras:
            yield Review(examined, cameras, marks, command)


def _without_edits(found: Found) -> Found:
    """The page shows whole episodes, dropped ones too, so that every mark can be taken back."""
    return dataclasses.replace(found, recipe=msgspec.structs.replace(found.recipe, edits=None))
