"""What more can be told of a file that makes no episodes: its format, or its contents."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from epistore.converters.unread import unread_format
from epistore.schemas.errors import DataError, UnrelatedFile


def named_format(error: DataError, paths: Iterable[Any]) -> DataError | None:
    """A better error, if the file at fault or a folder among `paths` is in a format that is not read."""
    if error.file is None:
        return None
    found_nothing = isinstance(error, UnrelatedFile)
    has_no_steps = found_nothing or error.lists_contents
    if Path(error.file).is_file() and (better := unread_format(Path(error.file), has_no_steps=has_no_steps)):
        return better
    if found_nothing and not error.flags:
        for folder in (Path(path) for path in paths if isinstance(path, str | Path)):
            if folder.is_dir() and (better := unread_format(folder, has_no_steps=False)):
                return better
    return None


def named_folder_format(error: DataError) -> DataError | None:
    """A better error for a folder in which no file is read."""
    if error.file is None or not Path(error.file).is_dir():
        return None
    return unread_format(Path(error.file), has_no_steps=True)


def add_contents(error: DataError) -> None:
    """Lists what the file at fault holds, unless the error does."""
    from epistore.converters.assembly.keys.guessing import content_lines  # these load h5py
    from epistore.converters.contents import contents_of

    if error.lists_contents or error.file is None or not Path(error.file).is_file():
        return
    if contents := contents_of(Path(error.file)):
        error.details += ["The file holds:", *(f"  {line}" for line in content_lines(contents))]
        error.lists_contents = True
