"""`export`: a store, or any source, in another project's format."""

import dataclasses
import os
import time
from importlib import import_module
from pathlib import Path
from typing import Unpack

from epistore.converters.exports import TARGETS, ExportContext, Read
from epistore.jobs.convert.commit import shared_metadata
from epistore.jobs.convert.reporting.estimate import measure
from epistore.jobs.domains import domain_of
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.opening import Opened, Sources, find_sources, open_sources
from epistore.jobs.inputs.recipes import RecipeArgument
from epistore.jobs.outputs import staged_output
from epistore.jobs.stats.fitting import fit_stats
from epistore.prep.observations import chosen_obs_keys
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.failures import interrupts
from epistore.schemas.fields import Field
from epistore.schemas.options.keywords import ExportKeywords
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import ExportReport
from epistore.schemas.stats import Stats
from epistore.store.arrays.audit import check_sound
from epistore.store.manifest import raw_manifest
from epistore.store.reader import Store
from epistore.store.writing.temporary import clear_abandoned


@interrupts.watched()
def export(
    path: Sources,
    output: PathArgument,
    *,
    to: str,
    overwrite: bool = False,
    fps: float | None = None,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ExportKeywords],
) -> ExportReport:
    """Writes episodes in another project's format. The output appears whole or not at all.

    Example:
        >>> report = epistore.export("reach.zarr", "reach-lerobot", to="lerobot", fps=20)

    Args:
        path: A store, or any sources that `convert` takes.
        output: A file or folder on this machine.
        to: "diffusion-policy", "robomimic", "lerobot", "minari", "d4rl", or for conversations "hf".
        overwrite: Replace `output`, if it is in that format.
        fps: The steps in a second, for a format that needs them and a source that does not tell.
        config: A `Recipe`, or the path of a recipe file.
        workers: How many cores to use. The default is all.
        progress: An object that is told how far the work is.
        **options: Fields of `Recipe`, which choose and change the episodes as they do in `convert`.

    Returns:
        What was written, under which names, and what the format could not hold.
    """
    started = time.perf_counter()
    if to not in TARGETS:
        raise unknown_name("format to export to", to, list(TARGETS))
    if "://" in os.fspath(output):
        raise UsageError("an export must be on this machine.", "Name a local path, and upload it.")
    progress = progress or Progress()
    fps = Recipe.of({"fps": fps}).fps
    target = Path(output).expanduser().resolve()
    writer = import_module(f"epistore.converters.exports.{TARGETS[to]}")
    found = find_sources(path, config, options)
    if found.recipe.resample and fps:  # it is then the rate to start from, and not the one to write
        found, fps = dataclasses.replace(found, recipe=Recipe.of({"fps": fps}, found.recipe)), None
    with open_sources(found, workers, progress) as opened:
        source = opened.source
        _check_sources(opened, target, to)
        clear_abandoned(target.parent)  # which brings back an output whose replacement was killed
        is_taken = target.exists() and (target.is_file() or any(target.iterdir()))
        if is_taken and not overwrite:
            raise UsageError(
                "the output exists.", "Add --overwrite to replace it.", file=output, flags=["--overwrite"]
            )
        if is_taken and not writer.is_own(target):
            remedy = f"--overwrite replaces only what is in the format {to}."
            raise UsageError("the output exists.", remedy, file=output)

        def fit(read: Read, fields: list[Field]) -> Stats:
            groups = [[field] for field in fields]
            return fit_stats(read, groups, source.episodes, None, Executor(workers).workers, progress)

        keys = opened.recipe.obs_keys
        state_keys = chosen_obs_keys(source.fields, keys) if keys else ()
        limit = domain_of(source).stored_recipe(source, opened.recipe).max_length
        job = ExportContext(shared_metadata(source.origins), progress, fit, fps, state_keys, limit)
        with staged_output(target) as staged:
            writer.write(source, staged, job)
        size, files = measure(target)
        return ExportReport(
            path=os.fspath(output),
            format=to,
            episodes=len(source.episodes) - job.episodes_left_out,
            steps=source.episodes.steps - job.steps_left_out,
            bytes=size,
            files=files,
            seconds=time.perf_counter() - started,
            notes=source.account.notes + job.notes,
            left_out=sorted(source.account.left_out) + job.left_out,
            renamed=job.renamed,
            skipped=source.account.skipped,
            findings=source.account.findings,
            nouns=domain_of(source).nouns,
            items={} if job.episodes_left_out else domain_of(source).items(source),
        )


def _check_sources(opened: Opened, target: Path, to: str) -> None:
    """Refuses sources that the output would change, that it cannot hold, or that are damaged."""
    local = [path for path in opened.paths if isinstance(path, Path)]
    local += [Path(origin.path) for origin in opened.source.origins]
    places = [path.resolve() for path in local if path.exists()]
    overlaps = any(place.is_relative_to(target) or target.is_relative_to(place) for place in places)
    if overlaps or any(map(raw_manifest, (target, *target.parents))):
        raise UsageError(
            "the output would change a source or a store.", "Choose another output.", file=target
        )
    domain_of(opened.source).check_exportable(opened.source, to)
    for member in opened.source.members():
        if isinstance(member, Store):
            check_sound(member.tree)
