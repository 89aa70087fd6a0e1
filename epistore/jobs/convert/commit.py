"""Committing: the returns, windows, statistics and manifest that make written chunks a store."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from epistore.jobs.convert.derived import RTG, derive
from epistore.jobs.convert.plan import Plan, plan_notes
from epistore.jobs.convert.write import Outcome
from epistore.jobs.executors.local import Executor
from epistore.jobs.inspect.checks.nonfinite import NonFinite
from epistore.prep.episodes.splits import fitting_split
from epistore.schemas.episodes import Episodes
from epistore.schemas.failures import interrupts
from epistore.schemas.fields import Array, Field
from epistore.schemas.findings import Finding
from epistore.schemas.manifest import Encoding, Manifest
from epistore.schemas.progress import Progress
from epistore.schemas.source import Origin
from epistore.schemas.stats import Stats
from epistore.schemas.version import __version__
from epistore.store.arrays.next_observations import counts_path
from epistore.store.arrays.tree import TreeWriter
from epistore.store.codecs.raw import RAW
from epistore.store.episode_table import write_episodes
from epistore.store.reader import files_at
from epistore.store.stats import write_stats
from epistore.store.writing.staging import Staging


def stored_fields(plan: Plan) -> dict[str, Field]:
    """The source's fields, and after the rewards their return-to-go."""
    fields = {}
    for name, field in plan.source.fields.items():
        fields[name] = field.replace(coding=plan.codec(name).coding if name in plan.data else None)
        if name == "reward" and not field.shape:
            fields["rtg"] = RTG
    return fields


def encodings(plan: Plan) -> dict[str, Encoding]:
    """Of the fields under `data/`. Those that are derived at the commit are not compressed."""
    names = [name for name in stored_fields(plan) if name not in plan.nexts.values()]
    return {name: plan.data[name].encoding if name in plan.data else RAW.name for name in names}


def shared_metadata(origins: Sequence[Origin]) -> dict[str, Any]:
    first, *others = (origin.metadata for origin in origins)
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def non_finite(outcomes: Sequence[Outcome], episodes: Episodes) -> list[Finding]:
    """The NaNs and infinities that the tasks came across."""
    places = NonFinite()
    for outcome in outcomes:
        places.merge(outcome.non_finite)
    return places.findings(episodes)


def complete(
    plan: Plan,
    outcomes: Sequence[Outcome],
    tree: TreeWriter,
    stage: Staging,
    obs_keys: tuple[str, ...],
    executor: Executor,
    progress: Progress,
) -> tuple[Manifest, Stats]:
    """Writes all that follows from the chunks, but for the statistics and the manifest, which it returns."""
    source, fields = plan.source, stored_fields(plan)
    episodes = source.episodes.replace(finals={name: _has_final(plan, name) for name in plan.finals})
    split = fitting_split(episodes.splits, episodes.lengths)
    stats = derive(plan, tree, fields, split, stage.scratch, executor, progress)
    for name in plan.nexts:
        counts = [outcome.differences[name] for outcome in outcomes if name in outcome.differences]
        tree.write(counts_path(name), np.array(counts, np.int64))
    labels = plan.label_numbers()
    write_episodes(tree, episodes, labels)
    finals: dict[str, Literal["all", "some"]] = {
        name: "all" if present.all() else "some" for name, present in episodes.finals.items()
    }
    as_stored = episodes.replace(numbers=np.arange(len(episodes)), first_steps=None, strides=None)
    manifest = Manifest(
        format_version=max((plan.codec(name).format_version for name in plan.data), default=1),
        store_id=stage.store_id,
        written_by=f"epistore {__version__}",
        episodes=len(episodes),
        steps=episodes.steps,
        fields=fields,
        encodings=encodings(plan),
        next_fields={next_name: name for name, next_name in plan.nexts.items()},
        final_fields=finals,
        episode_fields=dict(source.episode_fields),
        splits={name: len(members) for name, members in episodes.splits.items()},
        obs_keys=obs_keys,
        windows=plan.recipe.window_spec if plan.recipe.windows else None,
        recipe=plan.recipe,
        sources=list(source.origins),
        metadata=shared_metadata(source.origins),
        notes=plan_notes(plan),
        left_out=sorted(source.account.left_out),
        skipped=source.account.skipped,
        findings=non_finite(outcomes, as_stored) + source.account.findings,
    )
    return manifest.with_label_numbers(labels), stats


def commit(tree: TreeWriter, stage: Staging, manifest: Manifest, stats: Mapping[str, Stats]) -> None:
    for name, own in stats.items():
        write_stats(files_at(stage.root), name, own)
    interrupts.check()
    stage.before_commit()
    tree.finish(msgspec.to_builtins(manifest))


def _has_final(plan: Plan, name: str) -> Array:
    episodes = plan.source.episodes
    if name in plan.nexts:  # the last next observation serves as one
        return np.asarray(episodes.finals.get(name, False) | (episodes.lengths > 0))
    return episodes.finals[name]
