"""Returns, windows and statistics, from the chunks that were written. On a cluster they are tasks too."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from epistore.jobs.convert.plan import Plan
from epistore.jobs.executors.local import Executor
from epistore.jobs.stats.fitting import fit_stats, has_stats
from epistore.prep.returns import return_to_go
from epistore.prep.sampling.windows import WindowIndex
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import Field
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.schemas.stats import FieldStats, Stats
from epistore.store.arrays.chunks import Written
from epistore.store.arrays.columns import Column
from epistore.store.arrays.spec import ArraySpec, even_chunk_rows
from epistore.store.arrays.tree import TreeWriter
from epistore.store.codecs.raw import RAW
from epistore.store.codecs.registry import codec_of
from epistore.store.codecs.zstd import compressed
from epistore.store.paths import WINDOWS, under
from epistore.store.reader import files_at
from epistore.store.remote.location import Location

RTG = Field.of("rtg", "float64", ())
_RTG_CHUNK_ROWS = 1 << 21  # a chunk is computed in one piece, from its end


class _Shared(NamedTuple):
    root: Location
    episodes: Episodes
    recipe: Recipe
    split: str | None
    arrays: Mapping[str, tuple[ArraySpec, list[int]]]  # by path, with the sizes of its chunks
    threads: int = 1
    scratch: Path | None = None

    def column(self, name: str) -> Column:
        spec, sizes = self.arrays[under("data", name)]
        return codec_of(spec).column(files_at(self.root), spec, sizes)


def derive(
    plan: Plan,
    tree: TreeWriter,
    fields: Mapping[str, Field],
    split: str | None,
    scratch: Path,
    executor: Executor,
    progress: Progress,
) -> Stats:
    """Writes the returns and the window index into `tree`, and fits the statistics on `split`."""
    episodes = plan.source.episodes.replace(names=(), tasks=(), labels={})  # a node is sent only numbers
    fitted = [field for field in fields.values() if has_stats(field)]

    def each(function: Callable[[_Shared, Any], Any], items: Sequence[Any], done: Any = None) -> list[Any]:
        shared = _Shared(plan.root, episodes, plan.recipe, split, tree.written())
        if executor.is_cluster:
            return executor.map(function, shared, items, done)
        # On one machine, threads do the sorting, in place of processes.
        shared = shared._replace(threads=executor.workers, scratch=scratch)
        return Executor(1).map(function, shared, items, done)

    progress.start("Statistics", episodes.steps * sum(field.row_bytes for field in fitted), "bytes")
    if "rtg" in fields and "rtg" not in plan.data:
        tree.record(each(_write_returns, [None])[0])
    if plan.recipe.windows:
        count = len(WindowIndex(episodes.ends, plan.recipe.window_spec))
        spec = RAW.spec(WINDOWS, "int64", (4,), count, even_chunk_rows(count, 32))
        (spec,) = compressed([spec], [plan.recipe.compress])
        tree.declare(spec)
        tree.record(each(_write_windows, [(spec, chunk) for chunk in range(spec.chunks)]))
    found = each(_fit, fitted, lambda field, _: progress.advance(episodes.steps * field.row_bytes))
    chosen = np.arange(len(episodes)) if split is None else episodes.splits[split]
    return Stats(split, chosen, {field.name: stats for field, stats in zip(fitted, found, strict=True)})


def _write_returns(shared: _Shared, _: None) -> list[Written]:
    steps = shared.episodes.steps
    ends = shared.episodes.ends
    rewards = shared.column("reward")
    after = 0.0
    written = []
    spec = RAW.spec("data/rtg", RTG.dtype, (), steps, even_chunk_rows(steps, RTG.row_bytes, _RTG_CHUNK_ROWS))
    for chunk in reversed(range(spec.chunks)):
        start, stop = spec.chunk_range(chunk)
        inside = ends[slice(*ends.searchsorted([start, stop], "right"))]
        returns = return_to_go(rewards.slice(start, stop), inside - start, shared.recipe.gamma, after)
        after = float(returns[0])
        writer = RAW.writer(shared.root, spec, chunk)
        writer.append(returns)
        written.append(writer.close())
    return written


def _write_windows(shared: _Shared, item: tuple[ArraySpec, int]) -> Written:
    spec, chunk = item
    index = WindowIndex(shared.episodes.ends, shared.recipe.window_spec)
    return codec_of(spec).writer(shared.root, spec, chunk).fill(index.table)


def _fit(shared: _Shared, field: Field) -> FieldStats:
    def read(_: object, start: int, stop: int) -> dict[str, Any]:
        return {field.name: column.slice(start, stop)}

    column = shared.column(field.name)
    return fit_stats(
        read, [[field]], shared.episodes, shared.split, shared.threads, Progress(), shared.scratch
    )[field.name]
