"""The report of an append."""

import time
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from epistore.jobs.append.recipe import FOR_FIRST_SOURCES
from epistore.jobs.append.sorting import Sorted
from epistore.jobs.convert.builder import Built
from epistore.jobs.convert.reporting import summary
from epistore.jobs.domains import domain_of
from epistore.schemas.episodes import GAME
from epistore.schemas.errors import EpistoreError
from epistore.schemas.findings import Skipped
from epistore.schemas.recipe import flag
from epistore.schemas.reports import AppendReport
from epistore.schemas.wording import listing
from epistore.store.arrays.chunks import StoredFile
from epistore.store.reader import Store


def of_built(built: Built, old: Store, reused: Sequence[StoredFile], keep_stats: bool) -> AppendReport:
    """`old` is the store as it was opened before. The notes and findings are about the new episodes."""
    plan, manifest = built.plan, old.manifest
    report = AppendReport(**asdict(summary.of_plan(plan, old.label, old.path, 0.0, built)))
    report.outcome = "appended"
    report.added_episodes = report.episodes - manifest.episodes
    old_items = domain_of(old).items(old) or {report.nouns.episode: manifest.episodes}
    report.added_items = dict(Counter(report.items) - Counter(old_items))
    report.added_steps = report.steps - manifest.steps
    report.reused_bytes = sum(file.size for file in reused)
    report.obs_keys, report.game_mapping = manifest.obs_keys, plan.label_numbers().get(GAME, {})
    report.stats = old.stats_names
    report.earlier_stats = [name for name in report.stats if keep_stats or name != "default"]
    notes = []
    if not keep_stats:
        notes.append(
            "The default statistics are fitted anew. --keep-stats would have left them as they were."
        )
    if report.earlier_stats:
        notes.append(f"These statistics stay without the new episodes: {listing(report.earlier_stats, 20)}.")
    if unused := [flag(name) for name in FOR_FIRST_SOURCES if name in manifest.recipe.changed()]:
        notes.append(f"Not applied, being about the first sources only: {listing(unused)}.")
    report.notes = notes + report.notes
    return report


def of_unchanged(store: Store, skipped: list[Skipped]) -> AppendReport:
    report = AppendReport(**asdict(summary.of_store(store, store.label, 0.0)))
    return replace(report, notes=[], findings=[], skipped=skipped, left_out=[])


def of_nothing_left(store: Store, skipped: list[Skipped], reason: EpistoreError) -> AppendReport:
    note = " ".join(["Nothing is added:", reason.cause, *reason.details])
    return replace(of_unchanged(store, skipped), notes=[note])


def completed(report: AppendReport, parts: Sorted, shown: str, started: float) -> AppendReport:
    """With what became of the sources that are not new."""
    return replace(
        report,
        path=shown,
        already_there=parts.already_there,
        findings=parts.findings + report.findings,
        seconds=time.perf_counter() - started,
    )
