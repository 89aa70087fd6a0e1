"""`inspect`: what is in a store or a source, and what is wrong with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from epistore.jobs.convert.estimate import measure, store_sizes
from epistore.jobs.describe import chat, gamepad
from epistore.jobs.describe.outline import describe, describe_store
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs import scan
from epistore.jobs.inputs.recipes import RecipeArgument, make_recipe
from epistore.jobs.inspect.checks.ranges import read_ranges
from epistore.jobs.inspect.checks.run import run_checks
from epistore.jobs.inspect.episode_view import check_number, view_episode
from epistore.jobs.outputs import check_output, write_output
from epistore.jobs.transforms import pipeline
from epistore.schemas.chat import is_chat
from epistore.schemas.errors import unknown_name
from epistore.schemas.findings import KINDS
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.reports import Report
from epistore.schemas.source import Source
from epistore.schemas.windows import whole_number
from epistore.schemas.wording import listing
from epistore.store.reader import Store
from epistore.store.reader import open as open_store
from epistore.store.remote.location import Location

_PLOT_POINTS = 40


def inspect(
    path: scan.Paths,
    *,
    ignore: str | Sequence[str] = (),
    episode: int | None = None,
    html: str | Path | None = None,
    all_frames: bool = False,
    config: RecipeArgument = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Describes a store, or sources as `convert` would understand them with the same `options`.

    Findings of the kinds in `ignore` are only counted. `episode` adds its curves or messages to the
    report, and `html` writes the report as a page.
    """
    recipe, progress = make_recipe(config, options), progress or Progress()
    accepted = Recipe.of({"keep": ignore}).keep  # a list of names, however it is spelled
    with scan.opened(path, recipe, workers, progress) as (source, paths):
        if html is not None:
            check_output(Path(html), paths)
        chosen = None if episode is None else check_number(source, whole_number("episode", episode, None))
        recipe = source.manifest.recipe if isinstance(source, Store) else recipe
        report = _outline(source, recipe, paths)
        known = [*KINDS, *(finding.kind for finding in report.findings if finding.kind not in KINDS)]
        for kind in set(accepted) - set(known):
            raise unknown_name("kind of finding", kind, known)
        non_finite = read_ranges(source, report.fields, progress).findings(source.episodes)
        checked = run_checks(source, all_frames, Executor(workers).workers, progress)
        findings = non_finite + checked.findings + report.findings
        report.findings = [finding for finding in findings if finding.kind not in accepted]
        report.ignored = {kind: sum(f.kind == kind for f in findings) for kind in accepted}
        if "skipped" in accepted:
            report.ignored["skipped"] = len(report.skipped)
        report.notes = report.notes + checked.notes
        if (reward := report.fields.get("reward")) and reward.min == reward.max == 0:
            report.notes.append("Every reward is 0, and so is every return.")
        report.gamepad = gamepad.summarize(source, report.game_mapping)
        if is_chat(source.fields):
            report.chat = chat.summarize(source, recipe, checked.duplicates)
        if chosen is not None:
            report.episode = view_episode(source, chosen, _PLOT_POINTS)
        if html is not None:
            from epistore.jobs.inspect.page.build import build_page

            write_output(Path(html), build_page(source, report, checked.spreads).encode())
        return report


def _outline(source: Source, recipe: Recipe, paths: Sequence[Location]) -> Report:
    """The report, as far as it needs no values."""
    if isinstance(source, Store):
        source.check_files()
        return replace(describe_store(source), path=str(paths[0]))
    sizes = [measure(path) if isinstance(path, Path) else store_sizes(open_store(path))[:2] for path in paths]
    return Report(
        **describe(source, dict(source.fields), recipe),
        path=listing(
            [origin.path for origin in source.origins]
            if any("://" in o.path for o in source.origins)
            else paths,
            2,
        ),
        format=", ".join(dict.fromkeys(origin.format for origin in source.origins)),
        bytes=sum(size for size, _ in sizes),
        files=sum(files for _, files in sizes),
        obs_keys=pipeline.obs_keys(source, recipe),
        stats=[],
    )
