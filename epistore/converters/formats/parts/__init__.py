"""Recordings in several files: a folder for each episode, a file for each array, or a file for each step."""

from pathlib import Path

from epistore.converters.formats.parts.additions import with_additions
from epistore.converters.formats.parts.bundles import find_bundles
from epistore.converters.formats.parts.joining import join_parts
from epistore.converters.formats.parts.timed.joining import join_by_time
from epistore.schemas.errors import DataError, UnrelatedFile
from epistore.schemas.source import ScanContext, Source


def detect(path: Path) -> bool:
    """No one path tells: parts are found among all the inputs, by `find_bundles`."""
    return False


def scan(path: Path, context: ScanContext) -> Source:
    """The one recording whose parts are in a folder."""
    files = [file for file in sorted(path.rglob("[!.]*")) if file.is_file()]
    bundles = find_bundles(files, path, context.recipe)
    joining = None
    if len(bundles) == 1:
        joining = join_by_time(context, bundles[0]) or join_parts(context, bundles[0])
    if joining is None:
        raise UnrelatedFile("it is not one of several parts of a recording.", "Leave out --format.")
    if isinstance(joining.result, DataError):
        raise joining.result
    return with_additions(joining.result, bundles[0], context)
