"""Planning an append: which chunks stay as they are, and which are written."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from epistore.jobs.convert.plan import Plan, Task, make_plan, tasks_of
from epistore.jobs.convert.write import Outcome
from epistore.schemas.fields import Field
from epistore.schemas.manifest import LabelNumbers
from epistore.schemas.source import Source
from epistore.store.arrays import spec as layout
from epistore.store.arrays.chunks import Written
from epistore.store.arrays.next_observations import counts_path, difference_paths
from epistore.store.arrays.spec import ArraySpec
from epistore.store.arrays.tree import stored_chunks
from epistore.store.codecs.base import Codec
from epistore.store.codecs.registry import CODECS
from epistore.store.reader import Store
from epistore.store.remote.location import Location

_SMALLEST_KEPT = 1 / 8  # of a whole chunk's bytes


@dataclass(frozen=True, kw_only=True)
class AppendPlan(Plan):
    """Arrays keep their encodings, with the settings that suit the new rows."""

    earlier: Store = field()
    new_fields: Mapping[str, Field]
    finished: list[Task]  # those whose chunks the earlier store has whole

    def codec(self, name: str) -> Codec:
        return CODECS[self.data[name].encoding].of(self.new_fields[name], self.recipe)

    def final_codec(self, name: str) -> Codec:
        return CODECS[self.finals[name].encoding].of(self.new_fields[name], self.recipe)

    def label_numbers(self) -> LabelNumbers:
        """Texts keep their numbers, and new ones take the next."""
        numbers = {name: dict(own) for name, own in self.earlier.manifest.label_numbers.items()}
        for name, texts in self.source.episodes.labels.items():
            own = numbers.setdefault(name, {})
            unknown = sorted({text for text in texts if text and text not in own})
            own |= {text: number for number, text in enumerate(unknown, max(own.values(), default=0) + 1)}
        return {name: own for name, own in numbers.items() if own}

    def reusable(self) -> Iterator[Outcome]:
        """For each finished task, what it would have written."""
        tree = self.earlier.tree
        stored = {path: stored_chunks(*tree.describe(path)) for path in self.carried}
        counts = {name: tree.load(counts_path(name)) for name in self.nexts if self.data[name].path in stored}
        for task in self.finished:
            outcome = Outcome()
            for spec in filter(lambda spec: spec.chunks, self.specs_of(task)):
                outcome.chunks.append(Written(spec, task.chunk, stored[spec.path][task.chunk].files))
            for name in task.names:
                if task.kind == "steps" and name in counts and self.data[name].chunks:
                    outcome.differences[name] = int(counts[name][task.chunk])
                    if outcome.differences[name]:
                        for path in difference_paths(name, task.chunk):
                            outcome.chunks += stored_chunks(*tree.describe(path))
            yield outcome

    def for_workers(self) -> Plan:
        return Plan.for_workers(dataclasses.replace(self, finished=[]))


def plan_append(store: Store, whole: Source, new: Source, root: Location) -> AppendPlan:
    """`whole` has the episodes of `store`, and then those of `new`."""
    afresh = make_plan(whole, store.manifest.recipe, root)
    tree = store.tree
    stored = {spec.path: tree.describe(spec.path)[0] for spec in afresh.specs if spec.path in tree.digests}
    for name, specs in _arrays_by_field(afresh).items():
        if not _holds_same_values(store, whole, name):
            stored = {path: spec for path, spec in stored.items() if path not in specs}
    continued = partial(_continued, stored)
    plan = AppendPlan(
        source=whole,
        recipe=afresh.recipe,
        root=root,
        data={name: continued(spec) for name, spec in afresh.data.items()},
        nexts=afresh.nexts,
        finals={name: continued(spec) for name, spec in afresh.finals.items()},
        episode_fields={name: continued(spec) for name, spec in afresh.episode_fields.items()},
        attributes=continued(afresh.attributes),
        tasks=[],
        earlier=store,
        carried=frozenset(stored),
        new_fields=new.fields,
        finished=[],
    )
    for task in _tasks(plan, afresh):
        is_finished = all(
            _is_finished(stored.get(spec.path), spec, task.chunk) for spec in plan.specs_of(task)
        )
        (plan.finished if is_finished else plan.tasks).append(task)
    return plan


def _arrays_by_field(plan: Plan) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for specs in (plan.data, plan.finals, plan.episode_fields):
        for name, spec in specs.items():
            paths.setdefault(name, []).append(spec.path)
    return paths


def _holds_same_values(store: Store, whole: Source, name: str) -> bool:
    """False for a field that the new episodes widen or number anew, which is written again in full."""
    before = {**store.episode_fields, **store.fields}[name]
    after = {**whole.episode_fields, **whole.fields}[name]
    return before.dtype == after.dtype and before.labels == after.labels[: len(before.labels)]


def _continued(stored: Mapping[str, ArraySpec], afresh: ArraySpec) -> ArraySpec:
    """An array keeps its chunks, unless it was so small that they would fill the store with tiny files."""
    old = stored.get(afresh.path)
    if old is None:
        return afresh
    if old.chunks > 1 or old.rows * old.row_bytes >= _SMALLEST_KEPT * layout.CHUNK_BYTES:
        return replace(old, rows=afresh.rows)
    return replace(afresh, encoding=old.encoding)


def _is_finished(old: ArraySpec | None, spec: ArraySpec, chunk: int) -> bool:
    if old is None or replace(old, rows=spec.rows) != spec:
        return False
    return (chunk + 1) * spec.chunk_rows <= old.rows


def _tasks(plan: AppendPlan, afresh: Plan) -> Iterator[Task]:
    """Arrays stay in one task only if their chunks have the same rows, and begin alike."""
    for first in (task for task in afresh.tasks if task.chunk == 0):
        if first.kind != "steps":
            (spec,) = plan.specs_of(first)
            yield from tasks_of(first.kind, first.names, spec, spec.row_bytes)
            continue
        groups: dict[tuple[int, bool], list[str]] = {}
        for name in first.names:
            spec = plan.data[name]
            groups.setdefault((spec.chunk_rows, spec.path in plan.carried), []).append(name)
        for names in groups.values():
            specs = [plan.data[name] for name in names]
            size = sum(spec.row_bytes for spec in specs)
            yield from tasks_of("steps", tuple(names), max(specs, key=lambda spec: spec.chunks), size)
