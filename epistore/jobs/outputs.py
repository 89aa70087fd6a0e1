"""Writing a command's own file, whole or not at all, and never over its input."""

import re
from collections.abc import Sequence
from pathlib import Path

from epistore.schemas.errors import UsageError
from epistore.store import atomic
from epistore.store.manifest import raw_manifest
from epistore.store.remote.location import Location, resolved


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
        output.write_bytes(data)
    else:
        atomic.replace(output.resolve(), data)
