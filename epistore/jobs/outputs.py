"""Writing a command's own file, whole or not at all, and never over its input."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from epistore.schemas.errors import UsageError
from epistore.schemas.failures import interrupts
from epistore.schemas.failures.full_disk import writing
from epistore.store.manifest import raw_manifest
from epistore.store.remote.location import Location, resolved
from epistore.store.writing.temporary import set_aside, temporary_folder


def check_output(output: Path, sources: Sequence[Location]) -> None:
    if re.match(r"(s3|gs|https?):/", str(output)):
        raise UsageError("this output must be on this machine.", "Name a local file, and upload it.")
    target = output.resolve()
    if any(target == resolved(source) for source in sources) or any(map(raw_manifest, target.parents)):
        raise UsageError("the output would change a source or a store.", "Choose another file.", file=output)
    if target.is_dir():
        raise UsageError("the output is a folder.", "Name a file.", file=output)


def write_output(output: Path, data: bytes) -> None:
    if output.exists() and not output.is_file():  # a pipe or a device must not be renamed over
        with writing(output), interrupts.publishing():
            output.write_bytes(data)
    else:
        with staged_output(output.resolve()) as path:
            path.write_bytes(data)


@contextlib.contextmanager
def staged_output(target: Path) -> Iterator[Path]:
    """Gives a path at which to write a file or folder. It replaces `target` unless the block fails."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder(target.parent) as work:
            path = work / "new" / target.name
            path.parent.mkdir()
            yield path
            with interrupts.publishing():
                if target.is_dir():
                    set_aside(target, work)
                path.replace(target)
