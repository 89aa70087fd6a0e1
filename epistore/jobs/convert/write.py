"""Writing: one task's chunks, from the source to the staging area. A task can be run again at will."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from epistore.jobs.blocks import blocks
from epistore.jobs.convert.plan import Plan, Task
from epistore.jobs.inspect.checks.nonfinite import NonFinite
from epistore.schemas.fields import TEXT, Array, Ints
from epistore.store.arrays.chunks import ChunkWriter, Written
from epistore.store.arrays.next_observations import DifferenceWriter, differing
from epistore.store.arrays.spec import ArraySpec

_ATTRIBUTE_BYTES = 1 << 16  # a guess, for the size of a block


@dataclass
class Outcome:
    chunks: list[Written] = field(default_factory=list)
    differences: dict[str, int] = field(default_factory=dict)
    non_finite: NonFinite = field(default_factory=NonFinite)


def run_task(plan: Plan, task: Task) -> Outcome:
    outcome, source = Outcome(), plan.source
    if task.kind == "steps":
        _write_steps(plan, task, outcome)
    elif task.kind == "final":
        name = task.names[0]
        _write_episodes(
            plan, plan.finals[name], task, outcome, lambda some: _finals(plan, name, some, outcome)
        )
    elif task.kind == "episode_field":
        name = task.names[0]
        spec = plan.episode_fields[name]
        _write_episodes(plan, spec, task, outcome, lambda some: source.read_episode_field(name, some))
    else:
        _write_episodes(plan, plan.attributes, task, outcome, lambda some: _attributes(plan, some))
    return outcome


def _write_steps(plan: Plan, task: Task, outcome: Outcome) -> None:
    source = plan.source
    specs = {name: plan.data[name] for name in task.names if plan.data[name].chunks}
    writers = {
        name: ChunkWriter(plan.root, spec, task.chunk, plan.jpeg(name)) for name, spec in specs.items()
    }
    differences = {
        name: DifferenceWriter(
            plan.root,
            name,
            replace(spec, encoding=plan.finals[name].encoding, page_rows=1),
            task.chunk,
            plan.jpeg(name),
        )
        for name, spec in specs.items()
        if name in plan.nexts
    }
    names = [*specs, *(plan.nexts[name] for name in differences)]
    decoded = [
        name for name in names if name in differences or name not in specs or not plan.keeps_jpeg(name)
    ]
    first, end = next(iter(specs.values())).chunk_range(task.chunk)
    for start, stop in blocks(first, end, sum(source.fields[name].row_bytes for name in names)):
        # One row more than is written, to compare the last next observation with.
        found = source.read(decoded, start, min(stop + bool(differences), source.episodes.steps))
        for name, values in found.items():
            outcome.non_finite.check(name, values[: stop - start], start, source.episodes)
        for name, writer in writers.items():
            if plan.keeps_jpeg(name):
                writer.append_encoded(source.read_jpeg(name, start, stop))
            else:
                writer.append(found[name][: stop - start])
        for name, keeper in differences.items():
            nexts = found[plan.nexts[name]][: stop - start]
            rows = np.flatnonzero(_unexpected(plan, name, start, found[name], nexts))
            keeper.append(rows + start, nexts[rows])
    outcome.chunks += [writer.close() for writer in writers.values()]
    for name, keeper in differences.items():
        outcome.differences[name], chunks = keeper.close()
        outcome.chunks += chunks


def _unexpected(plan: Plan, name: str, start: int, rows: Array, nexts: Array) -> Array:
    """Which next observations a reader could not derive from the following or the final row."""
    episodes, differs = plan.source.episodes, np.zeros(len(nexts), bool)
    differs[: len(rows) - 1] = differing(rows[1:], nexts[: len(rows) - 1])
    ending = np.arange(*episodes.ends.searchsorted([start, start + len(nexts)], "right"))
    ending = ending[episodes.lengths[ending] > 0]
    differs[episodes.ends[ending] - 1 - start] = False  # these become the final rows ...
    if name in episodes.finals:  # ... unless the source has final rows of its own
        own = ending[episodes.finals[name][ending]]
        last = episodes.ends[own] - 1 - start
        differs[last] = differing(plan.source.read_final(name, own), nexts[last])
    return differs


def _write_episodes(
    plan: Plan, spec: ArraySpec, task: Task, outcome: Outcome, read: Callable[[Ints], Array]
) -> None:
    writer = ChunkWriter(
        plan.root, spec, task.chunk, plan.jpeg(task.names[0]) if task.kind == "final" else None
    )
    size = _ATTRIBUTE_BYTES if spec.dtype == TEXT else spec.row_bytes
    for start, stop in blocks(*spec.chunk_range(task.chunk), size):
        writer.append(read(np.arange(start, stop)))
    outcome.chunks.append(writer.close())


def _finals(plan: Plan, name: str, some: Ints, outcome: Outcome) -> Array:
    source, episodes = plan.source, plan.source.episodes
    result = source.fields[name].empty(len(some))
    result[...] = "" if result.dtype == object else 0  # the manifest tells which episodes have none
    own = episodes.finals[name][some] if name in episodes.finals else np.zeros(len(some), bool)
    if own.any():
        result[own] = source.read_final(name, some[own])
        outcome.non_finite.check_final(name, result[own], some[own], episodes)
    if following := plan.nexts.get(name):
        for place in np.flatnonzero(~own & (episodes.lengths[some] > 0)):
            end = int(episodes.ends[some[place]])
            result[place] = source.read([following], end - 1, end)[following][0]
    return result


def _attributes(plan: Plan, some: Ints) -> Array:
    texts = (json.dumps(plan.source.attributes(episode), separators=(",", ":")) for episode in some.tolist())
    return np.fromiter(texts, object, len(some))
