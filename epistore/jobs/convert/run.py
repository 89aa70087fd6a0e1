"""`convert`: scan, plan, write, commit."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from epistore.jobs.convert.gate import Gate
from epistore.jobs.convert.reporting import summary
from epistore.jobs.convert.request import Request
from epistore.jobs.convert.reuse.freshness import freshness
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.jobs.executors import make_executor
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.opening import Found, Sources, find_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.jobs.inputs.saved_recipes import saving_recipe
from epistore.jobs.inspect.judge import Judge
from epistore.schemas.errors import UsageError
from epistore.schemas.failures import interrupts
from epistore.schemas.options.keywords import Keywords
from epistore.schemas.progress import Progress
from epistore.schemas.reports import ConvertReport
from epistore.store.remote.location import Location, locate, resolved
from epistore.store.writing.staging import recover


@interrupts.watched()
def convert(
    sources: Sources,
    output: PathArgument,
    *,
    config: RecipeArgument = None,
    save_config: PathArgument | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    if_changed: bool = False,
    strict: bool = False,
    fail_on: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    resume: bool = False,
    dry_run: bool = False,
    executor: str = "local",
    address: str | None = None,
    scratch: PathArgument | None = None,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> ConvertReport:
    """Converts recordings into one store, which appears whole or not at all.

    A store that the same sources and options have made already is left as it is. Findings and skipped
    episodes are in the report, and each kind also raises an `EpistoreWarning`.

    Example:
        >>> report = epistore.convert("reach.hdf5", "new.zarr", episodes="0-9", val_ratio=0.1)
        >>> report.episodes
        10

    Args:
        sources: Files, folders, globs, URLs or stores; or an iterable of `{field: array}` episodes.
        output: The store's folder, or an `s3://` or `gs://` URL.
        config: A `Recipe`, or the path of a recipe file.
        save_config: A file to write the options to, as a recipe for `config`.
        workers: How many processes to use, this one included. The default is one for each core.
        overwrite: Replace the store at `output`.
        if_changed: Replace the store at `output` if its sources or options have changed, and only then.
        strict: Write nothing, and raise, if `inspect` finds an error or a warning, or anything is skipped.
        fail_on: Kinds of findings, or `KIND:FIELD`, that do the same whatever their severity.
        ignore: Kinds of findings, or `KIND:FIELD`, that are only counted.
        resume: Continue a conversion that was interrupted.
        dry_run: Report what would be stored, and write nothing.
        executor: "local", or "ray" to write on a cluster.
        address: The address of the Ray cluster.
        scratch: A folder for downloads and temporary files.
        progress: An object that is told how far the work is.
        **options: Fields of `Recipe`, named as the command's flags are. They go over `config`.

    Returns:
        What the store holds, and what was changed, left out or skipped on the way.

    Raises:
        UsageError: An argument is wrong, or the output exists.
        DataError: A source cannot be read, or contradicts itself, or findings fail `strict` or `fail_on`.
            In that last case the error has the `report`, and the findings that count as `failures`.
    """
    started = time.perf_counter()
    if not os.fspath(output):
        raise UsageError("the output is empty.", "Name a folder.")
    target = resolved(output)
    shown = str(locate(output))
    progress = progress or Progress()
    runner = make_executor(executor, workers, address)
    gate = Gate(Judge.of(strict, fail_on, ignore), runner.workers, progress)
    recover(target)
    found = find_sources(sources, config, options)

    with saving_recipe(save_config, found):
        job = identify(found, target)
        state = freshness(target, job)
        request = Request(found, job, target, shown, state, gate, if_changed, runner, progress, started)
        home = scratch_folder(scratch)
        if request.stays(overwrite, resume, dry_run):
            report = request.keep()
        elif dry_run:
            report = request.rehearse(overwrite, home)
        else:
            report = request.write(overwrite, resume, home)
        gate.complete(report)
        return summary.warned(report)


def identify(found: Found, target: Location) -> Conversion | None:
    """None for episodes or functions from Python, which cannot be told from others."""
    if found.episodes is not None or found.processors:
        return None
    return Conversion.of(found, target)


def scratch_folder(scratch: PathArgument | None) -> Path | None:
    if scratch is None:
        return None
    folder = Path(scratch).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
