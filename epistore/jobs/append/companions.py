"""The files that are read beside an input, such as its videos and its metadata."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from epistore.converters import registry
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import Input
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.scan import scan_inputs
from epistore.schemas.errors import DataError
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, ScanContext
from epistore.store.writing.temporary import temporary_folder


def companions_of(recording: Sequence[Input], recipe: Recipe) -> list[str] | None:
    """Only its format knows them, so the recording is scanned. None if it cannot be read."""
    if registry.by_rows(recipe):  # conversations, which are slow to scan and have none
        return []
    with temporary_folder() as scratch, Executor(1) as executor:
        context = ScanContext(recipe, scratch, only_looking=True)
        try:
            source = scan_inputs(recording, Account(), Mirror(scratch), context, executor, Progress())
        except DataError:
            return None
        source.close()
    return [path for path in source.account.companions if not Path(path).is_relative_to(scratch)]


def counterpart(companion: str, own: str, other: str) -> str:
    """Where the input `other` has the companion that `own` has: `day2/b.mp4` gives `day1/a.mp4`."""
    own_stem, other_stem = (PurePath(name).name.partition(".")[0] for name in (own, other))
    relative = os.path.relpath(companion, PurePath(own).parent)
    renamed = re.sub(rf"(?<![^/]){re.escape(own_stem)}(?![^\W_])", lambda _: other_stem, relative)
    return os.path.normpath(PurePath(other).parent / renamed)
