"""`export`: a store, or any source, in another project's format."""

import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from epistore.converters.exports import TARGETS, ExportContext
from epistore.jobs.convert.commit import shared_metadata
from epistore.jobs.convert.estimate import measure
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs import scan
from epistore.jobs.inputs.discover import PathArgument
from epistore.jobs.inputs.recipes import RecipeArgument, make_recipe
from epistore.jobs.stats.fitting import fit_stats
from epistore.jobs.transforms import pipeline
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import UsageError, unknown_name
from epistore.schemas.fields import Field
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import ExportReport
from epistore.schemas.stats import Stats
from epistore.store.arrays.audit import check_sound
from epistore.store.manifest import raw_manifest
from epistore.store.reader import is_store
from epistore.store.reader import open as open_store


def export(
    path: scan.Paths,
    output: PathArgument,
    *,
    to: str,
    overwrite: bool = False,
    fps: float | None = None,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> ExportReport:
    """Writes `output` as `to`: diffusion-policy, robomimic or lerobot. It appears whole or not at all."""
    if to not in TARGETS:
        raise unknown_name("format to export to", to, list(TARGETS))
    started, recipe, progress = time.perf_counter(), make_recipe(config, options), progress or Progress()
    fps, target = Recipe.of({"fps": fps}).fps, Path(output).expanduser().resolve()
    if "://" in os.fspath(output):
        raise UsageError("an export must be on this machine.", "Name a local path, and upload it.")
    writer = import_module(f"epistore.converters.exports.{TARGETS[to]}")
    with scan.opened(path, recipe, workers, progress) as (
        source,
        paths,
    ):
        _check_target(
            target,
            [
                *(path for path in paths if isinstance(path, Path)),
                *(Path(origin.path) for origin in source.origins),
            ],
        )
        if is_chat(source.fields):
            raise UsageError(
                "conversations cannot be exported: these formats are for robots.",
                "Read them with ChatDataset.",
            )
        for store in map(open_store, filter(is_store, paths)):
            check_sound(store.tree)
        replaces = target.exists() and (target.is_file() or any(target.iterdir()))
        if replaces and not (overwrite and writer.is_own(target)):
            remedy = (
                f"--overwrite replaces only what is in the format {to}."
                if overwrite
                else "Add --overwrite to replace it."
            )
            raise UsageError("the output exists.", remedy, file=output)

        def fit(fields: list[Field]) -> Stats:
            groups, threads = [[field] for field in fields], Executor(workers).workers
            return fit_stats(source.read, groups, source.episodes, None, threads, progress)

        job = ExportContext(
            shared_metadata(source.origins),
            progress,
            fit,
            fps,
            pipeline.obs_keys(source, recipe) if recipe.obs_keys else (),
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(".partial", f".{target.name}.", target.parent))
        try:
            (work / "new").mkdir()
            writer.write(source, work / "new" / target.name, job)
            if target.is_dir():
                target.rename(work / "old")
            (work / "new" / target.name).replace(target)
        finally:
            if not target.exists() and (work / "old").exists():
                (work / "old").rename(target)
            shutil.rmtree(work)
        size, files = measure(target)
        return ExportReport(
            path=os.fspath(output),
            format=to,
            episodes=len(source.episodes),
            steps=source.episodes.steps,
            bytes=size,
            files=files,
            seconds=time.perf_counter() - started,
            notes=source.account.notes + job.notes,
            left_out=sorted(source.account.left_out) + job.left_out,
            skipped=source.account.skipped,
            findings=source.account.findings,
        )


def _check_target(target: Path, sources: Sequence[Path]) -> None:
    overlaps = any(
        s.is_relative_to(target) or target.is_relative_to(s) for s in map(Path.resolve, sources) if s.exists()
    )
    if overlaps or any(map(raw_manifest, (target, *target.parents))):
        raise UsageError(
            "the output would change a source or a store.", "Choose another output.", file=target
        )
