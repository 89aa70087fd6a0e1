"""Writing: one task's chunks, from the source to the staging area. A task can be run again at will.

The plan's source has only the task's episodes, so its rows count from `plan.first_row` of the store.
"""

import json
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from epistore.jobs.convert.plan import Plan, Task
from epistore.jobs.inspect.checks.nonfinite import NonFinite
from epistore.prep.blocks import blocks
from epistore.schemas.fields import TEXT, Array, Ints
from epistore.store.arrays.chunks import ChunkWriter, Written
from epistore.store.arrays.next_observations import DifferenceWriter
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs.base import Codec, differing
from epistore.store.codecs.registry import codec_of

_ATTRIBUTE_BYTES = 1 << 16  # a guess, for the size of a block
_COPIED_SHRINKING = 8  # likewise, of frames that pass through encoded


@dataclass
class Outcome:
    chunks: list[Written] = field(default_factory=list)
    differences: dict[str, int] = field(default_factory=dict)
    non_finite: NonFinite = field(default_factory=NonFinite)


def run_task(plan: Plan, task: Task) -> Outcome:
    return _write_steps(plan, task) if task.kind == "steps" else _write_episodes(plan, task)


def _write_steps(plan: Plan, task: Task) -> Outcome:
    source, outcome = plan.source, Outcome()
    specs = {name: plan.data[name] for name in task.names if plan.data[name].chunks}
    codecs = {name: plan.codec(name) for name in specs}
    writers = {name: codecs[name].writer(plan.root, spec, task.chunk) for name, spec in specs.items()}
    differences = {
        name: DifferenceWriter(plan.root, name, spec, task.chunk, plan.final_codec(name))
        for name, spec in specs.items()
        if name in plan.nexts
    }
    names = [*specs, *(plan.nexts[name] for name in differences)]
    only_copied = {name for name in specs if codecs[name].copies_source and name not in differences}
    decoded = [name for name in names if name not in only_copied]
    extra = 1 if differences else 0  # a row to compare a block's last next observation with
    chunk_start, end = next(iter(specs.values())).chunk_range(task.chunk)
    first = chunk_start
    for name, writer in writers.items():
        first = _carry_over(plan, codecs[name], writer, chunk_start, end)
    if plan.earlier is not None and first > chunk_start:
        for keeper in differences.values():
            keeper.carry_over(plan.earlier.tree, chunk_start, first)
    held = [source.fields[name].row_bytes // (1 if name in decoded else _COPIED_SHRINKING) for name in names]
    for start, stop in blocks(first - plan.first_row, end - plan.first_row, sum(held)):
        found = source.read(decoded, start, min(stop + extra, source.episodes.steps))
        for name, values in found.items():
            outcome.non_finite.check(source.fields[name], values[: stop - start], start, source.episodes)
        for name, writer in writers.items():
            if codecs[name].copies_source:
                codecs[name].copy(writer, source, name, start, stop)
            else:
                writer.append(found[name][: stop - start])
        for name, keeper in differences.items():
            nexts = found[plan.nexts[name]][: stop - start]
            rows = np.flatnonzero(_unexpected(plan, name, start, found[name], nexts))
            keeper.append(rows + start + plan.first_row, nexts[rows])
    outcome.chunks += [writer.close() for writer in writers.values()]
    for name, keeper in differences.items():
        outcome.differences[name], chunks = keeper.close()
        outcome.chunks += chunks
    return outcome


def _carry_over(plan: Plan, codec: Codec, writer: ChunkWriter, start: int, end: int) -> int:
    """Writes those of a chunk's rows that the earlier store has, and returns the first that is left."""
    spec = writer.spec
    if plan.earlier is None or spec.path not in plan.carried:
        return start
    stop = min(end, plan.earlier.tree.describe(spec.path)[0].rows)
    if stop <= start:
        return start
    column = plan.earlier.tree.column(spec.path)
    for block in blocks(start, stop, _row_bytes(spec)):
        codec.carry_over(writer, column, *block)
    return stop


def _row_bytes(spec: ArraySpec) -> int:
    return _ATTRIBUTE_BYTES if spec.dtype == TEXT else spec.row_bytes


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


def _write_episodes(plan: Plan, task: Task) -> Outcome:
    """A chunk of an array that has a row for each episode."""
    outcome, (spec,) = Outcome(), plan.specs_of(task)
    if task.kind == "final":
        (name,) = task.names
        codec, read = plan.final_codec(name), partial(_finals, plan, name, outcome)
    elif task.kind == "episode_field":
        (name,) = task.names
        codec, read = codec_of(spec), partial(plan.source.read_episode_field, name)
    else:
        codec, read = codec_of(spec), partial(_attributes, plan)
    writer = codec.writer(plan.root, spec, task.chunk)
    chunk_start, end = spec.chunk_range(task.chunk)
    first = _carry_over(plan, codec, writer, chunk_start, end)
    for start, stop in blocks(first, end, _row_bytes(spec)):
        writer.append(read(np.arange(start, stop) - plan.first_episode))
    outcome.chunks.append(writer.close())
    return outcome


def _finals(plan: Plan, name: str, outcome: Outcome, some: Ints) -> Array:
    source, episodes = plan.source, plan.source.episodes
    result = source.fields[name].empty(len(some))
    result[...] = "" if result.dtype == object else 0  # the manifest tells which episodes have none
    own = episodes.finals[name][some] if name in episodes.finals else np.zeros(len(some), bool)
    if own.any():
        result[own] = source.read_final(name, some[own])
        outcome.non_finite.check_final(source.fields[name], result[own], some[own], episodes)
    if next_name := plan.nexts.get(name):
        for place in np.flatnonzero(~own & (episodes.lengths[some] > 0)):
            end = int(episodes.ends[some[place]])
            result[place] = source.read([next_name], end - 1, end)[next_name][0]
    return result


def _attributes(plan: Plan, some: Ints) -> Array:
    texts = (json.dumps(plan.source.attributes(episode), separators=(",", ":")) for episode in some.tolist())
    return np.fromiter(texts, object, len(some))
