"""Running the demo in a folder."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from epistore.converters.formats.bag.extra import absent_packages
from epistore.jobs.convert.run import convert
from epistore.jobs.demo.recordings import RECORDINGS
from epistore.jobs.demo.teleop import write_teleop
from epistore.jobs.inspect.run import inspect
from epistore.schemas.errors import UsageError
from epistore.schemas.recipe import flag
from epistore.schemas.reports import ConvertReport, Report

RAW = "teleop.h5"  # left for the user to convert
_MARKER = ".epistore-demo"
_INSPECTED = ("reach.hdf5", "steps.pkl", "gamepad", "chats.jsonl")  # --json has these reports too


class Step(NamedTuple):
    """What was done, as the command that does the same."""

    command: str
    source: Path
    report: Report | ConvertReport


def run_demo(folder: Path) -> Iterator[Step]:
    """Replaces only what an earlier demo wrote in `folder`."""
    names = [name for name in RECORDINGS if name != "bag" or not absent_packages()]
    pairs = [(folder / name, (folder / name).with_suffix(".zarr")) for name in names]
    written = [folder / RAW, folder / "maniskill.json", *(path for pair in pairs for path in pair)]
    existing = [path for path in written if path.exists()]
    if existing and not (folder / _MARKER).exists():
        raise UsageError("the demo would replace this.", "Give it another folder.", file=existing[0])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    write_teleop(folder / RAW)
    for source, store in pairs:
        options = RECORDINGS[source.name](source)
        flags = [word for name, value in options.items() for word in (flag(name), str(value))]
        command = shlex.join(["epistore", "convert", str(source), "-o", str(store), *flags])
        yield Step(command, source, convert(source, store, overwrite=True, workers=1, **options))
        if source.name in _INSPECTED:
            yield Step(shlex.join(["epistore", "inspect", str(store)]), store, inspect(store, workers=1))
