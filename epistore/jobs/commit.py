"""Committing: the returns, windows, statistics and manifest that make written chunks a store."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from epistore.jobs.gamepad import game_mapping
from epistore.jobs.plan import Plan
from epistore.jobs.statistics import fit_stats, has_stats
from epistore.jobs.write import Outcome
from epistore.prep.returns import return_to_go
from epistore.prep.splits import fitting_split
from epistore.prep.windows import WindowIndex
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Array, Field
from epistore.schemas.manifest import Manifest
from epistore.schemas.progress import Progress
from epistore.schemas.source import Origin
from epistore.schemas.version import FORMAT_VERSION, __version__
from epistore.store.arrays import ArraySpec, even_chunk_rows
from epistore.store.chunks import ChunkWriter
from epistore.store.columns import RawColumn
from epistore.store.episode_table import write_episodes
from epistore.store.files import Files
from epistore.store.following import counts_path
from epistore.store.paths import WINDOWS
from epistore.store.staging import Staging
from epistore.store.stats import write_stats
from epistore.store.tree import TreeWriter

RTG = Field.of("rtg", "float64", ())
_RTG_CHUNK_ROWS = 1 << 21  # a chunk is computed in one piece, from its end


def stored_fields(plan: Plan) -> dict[str, Field]:
    """The source's fields, and after the rewards their return-to-go."""
    fields = {}
    for name, field in plan.source.fields.items():
        is_jpeg = name in plan.data and plan.data[name].encoding == "jpeg"
        fields[name] = field.replace(coding="jpeg" if is_jpeg else None)
        if name == "reward" and not field.shape:
            fields["rtg"] = RTG
    return fields


def shared_metadata(origins: Sequence[Origin]) -> dict[str, Any]:
    first, *others = (origin.metadata for origin in origins)
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def commit(
    plan: Plan,
    outcomes: Sequence[Outcome],
    tree: TreeWriter,
    stage: Staging,
    obs_keys: tuple[str, ...],
    threads: int,
    progress: Progress,
) -> None:
    source, fields, files = plan.source, stored_fields(plan), Files(plan.root)
    episodes = source.episodes.replace(finals={name: _has_final(plan, name) for name in plan.finals})
    columns = {name: RawColumn(files, spec) for name, spec in plan.data.items() if spec.encoding == "raw"}
    if "rtg" in fields and "rtg" not in columns:
        columns["rtg"] = RawColumn(
            files, _write_returns(tree, columns["reward"], episodes, plan.recipe.gamma)
        )
    for name in plan.nexts:
        counts = [outcome.differences[name] for outcome in outcomes if name in outcome.differences]
        tree.write(counts_path(name), np.array(counts, np.int64))
    games = game_mapping(source, plan.recipe)
    write_episodes(tree, episodes, games)
    if plan.recipe.windows:
        index = WindowIndex(episodes.ends, plan.recipe.window_spec)
        tree.write_from(
            ArraySpec(WINDOWS, "int64", (4,), len(index), even_chunk_rows(len(index), 32)), index.table
        )

    def read(names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        return {name: columns[name].slice(start, stop) for name in names}

    groups = [[field] for field in fields.values() if has_stats(field)]
    split = fitting_split(episodes.splits, episodes.lengths)
    write_stats(files, "default", fit_stats(read, groups, episodes, split, threads, progress, stage.scratch))
    finals: dict[str, Literal["all", "some"]] = {
        name: "all" if present.all() else "some" for name, present in episodes.finals.items()
    }
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        store_id=stage.store_id,
        written_by=f"epistore {__version__}",
        episodes=len(episodes),
        steps=episodes.steps,
        fields=fields,
        encodings={
            name: plan.data[name].encoding if name in plan.data else "raw"
            for name in fields
            if name not in plan.nexts.values()
        },
        next_fields={following: name for name, following in plan.nexts.items()},
        final_fields=finals,
        episode_fields=dict(source.episode_fields),
        splits={name: len(members) for name, members in episodes.splits.items()},
        obs_keys=obs_keys,
        windows=plan.recipe.window_spec if plan.recipe.windows else None,
        recipe=plan.recipe,
        sources=list(source.origins),
        metadata=shared_metadata(source.origins),
        notes=source.account.notes,
        left_out=sorted(source.account.left_out),
        skipped=source.account.skipped,
        game_mapping=games,
    )
    tree.finish(msgspec.to_builtins(manifest))


def _has_final(plan: Plan, name: str) -> Array:
    episodes = plan.source.episodes
    return np.asarray(episodes.finals.get(name, False) | ((episodes.lengths > 0) & (name in plan.nexts)))


def _write_returns(tree: TreeWriter, rewards: RawColumn, episodes: Episodes, gamma: float) -> ArraySpec:
    steps, ends, after = episodes.steps, episodes.ends, 0.0
    spec = ArraySpec("data/rtg", RTG.dtype, (), steps, even_chunk_rows(steps, RTG.row_bytes, _RTG_CHUNK_ROWS))
    for chunk in reversed(range(spec.chunks)):
        start, stop = spec.chunk_range(chunk)
        inside = ends[slice(*ends.searchsorted([start, stop], "right"))]
        returns = return_to_go(rewards.slice(start, stop), inside - start, gamma, after)
        writer, after = ChunkWriter(tree.root, spec, chunk), float(returns[0])
        writer.append(returns)
        tree.record([writer.close()])
    return spec
