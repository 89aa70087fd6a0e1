"""Planning: where every row goes, and the tasks that put it there. Each task owns whole chunk files."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from msgspec.structs import replace

from epistore.jobs.convert.labels import label_numbers
from epistore.schemas.episodes import Episodes
from epistore.schemas.fields import TEXT, Field, next_name
from epistore.schemas.manifest import LabelNumbers
from epistore.schemas.progress import Unit
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.schemas.wording import byte_size, listing
from epistore.store.arrays.spec import ArraySpec, even_chunk_rows
from epistore.store.codecs.base import Codec
from epistore.store.codecs.registry import CODECS, check_options_apply, choose_codec, plain_codec, refusal
from epistore.store.codecs.zstd import compressed
from epistore.store.paths import check_no_nesting, under
from epistore.store.reader import Store
from epistore.store.remote.location import Location

TaskKind = Literal["steps", "final", "episode_field", "attributes"]

_ATTRIBUTE_ROWS = 1 << 12
_TASK_EPISODES = 1 << 15  # a worker holds the table of its task's episodes


class Task(NamedTuple):
    """One chunk of some arrays. `size` is the bytes it reads, as if all were decoded."""

    kind: TaskKind
    names: tuple[str, ...]
    chunk: int
    size: int


@dataclass(frozen=True)
class Plan:
    """The same source and recipe give the same plan, whatever the number of workers."""

    source: Source
    recipe: Recipe
    root: Location
    data: dict[str, ArraySpec]
    nexts: dict[str, str]  # for a field, the name of its next observation, which is stored as differences
    finals: dict[str, ArraySpec]
    episode_fields: dict[str, ArraySpec]
    attributes: ArraySpec
    tasks: list[Task]
    earlier: Store | None = None  # the store that is appended to, whose episodes come first in `source`
    carried: frozenset[str] = frozenset()  # the paths of the arrays that begin with its rows, as encoded
    first_episode: int = 0  # in a task, `source` is a part that starts at this episode of the store
    first_row: int = 0  # and at this row

    @property
    def specs(self) -> list[ArraySpec]:
        return [*self.data.values(), *self.finals.values(), *self.episode_fields.values(), self.attributes]

    @property
    def has_video_source(self) -> bool:
        return any(self.source.fields[name].coding in ("video", "packets") for name in self.data)

    def specs_of(self, task: Task) -> list[ArraySpec]:
        specs = {"steps": self.data, "final": self.finals, "episode_field": self.episode_fields}
        if task.kind == "attributes":
            return [self.attributes]
        return [specs[task.kind][name] for name in task.names]

    def episodes_of(self, task: Task) -> range:
        """Those that a task reads. One that writes steps also looks at the row after its last."""
        spec = max(self.specs_of(task), key=lambda spec: spec.chunks)
        start, stop = spec.chunk_range(task.chunk)
        if task.kind != "steps":
            return range(start, stop)
        episodes = self.source.episodes
        first, last = episodes.ends.searchsorted([start, min(stop, episodes.steps - 1)], "right").tolist()
        return range(first, last + 1)

    def for_workers(self) -> "Plan":
        """Without the source and the tasks, which grow with the dataset. A task brings its own part."""
        return dataclasses.replace(self, source=cast(Source, None), tasks=[])

    def workload(self) -> tuple[list[int], Unit]:
        """Each task's share of the progress. Frames that are copied have no size until they are read."""
        if not any(self.codec(name).copies_source for name in self.data):
            return [task.size for task in self.tasks], "bytes"
        return [self._frames_in(task) for task in self.tasks], "frames"

    def _frames_in(self, task: Task) -> int:
        if task.kind != "steps":
            return 0
        cameras = [self.data[name] for name in task.names if self.source.fields[name].kind == "image"]
        ranges = [spec.chunk_range(task.chunk) for spec in cameras]
        return sum(stop - start for start, stop in ranges)

    def label_numbers(self) -> LabelNumbers:
        return label_numbers(self.source, self.recipe)

    def codec(self, name: str) -> Codec:
        """That of a field in `data`, with its settings."""
        return CODECS[self.data[name].encoding].of(self.source.fields[name], self.recipe)

    def final_codec(self, name: str) -> Codec:
        """That of a field in `finals`, and of its next observations that differ."""
        return choose_codec(self.source.fields[name], self.recipe).for_lone_rows()


def make_plan(source: Source, recipe: Recipe, root: Location) -> Plan:
    fields, count = source.fields, len(source.episodes)
    check_no_nesting(fields)
    check_no_nesting(source.episode_fields)
    nexts = {name: next_name(name) for name in fields if _has_like_next(source, name)}
    data: dict[str, ArraySpec] = {}
    tasks: list[Task] = []
    for names in source.read_groups([name for name in fields if name not in nexts.values()]):
        specs = _written_together([fields[name] for name in names], source.episodes, recipe)
        data |= zip(names, specs, strict=True)
        read = [*names, *(nexts[name] for name in names if name in nexts)]
        size = sum(fields[name].row_bytes for name in read)
        tasks += tasks_of("steps", names, max(specs, key=lambda spec: spec.chunks), size)
    check_options_apply(recipe, data.values())
    finals, arrays = {}, {}
    for name in data:
        if name in nexts or name in source.episodes.finals:
            codec = choose_codec(fields[name], recipe).for_lone_rows()
            finals[name] = _episode_spec("final", fields[name], count, codec)
            tasks += tasks_of("final", (name,), finals[name], finals[name].row_bytes)
    for name, field in source.episode_fields.items():
        arrays[name] = _episode_spec("meta/arrays", field, count, plain_codec(field.dtype))
        tasks += tasks_of("episode_field", (name,), arrays[name], arrays[name].row_bytes)
    chunk_rows = even_chunk_rows(count, 1, _ATTRIBUTE_ROWS)
    attributes = plain_codec(TEXT).spec("meta/attributes", TEXT, (), count, chunk_rows)
    tasks += tasks_of("attributes", (), attributes, 0)
    return Plan(source, recipe, root, data, nexts, finals, arrays, attributes, tasks)


def plan_notes(plan: Plan, sizes: Mapping[str, int] | None = None, estimated: bool = False) -> list[str]:
    """The source's notes, and then what the store holds differently from it.

    With `sizes`, the bytes of each field in the store, a codec's note also says how much its field takes.
    """
    fields, notes = plan.source.fields, list(plan.source.account.notes)
    notes += _codec_notes(plan, sizes, estimated)
    for name in plan.data:
        if reason := refusal(fields[name], plan.recipe):
            notes.append(reason)
        if fields[name].role == "next_observation":
            notes.append(f"{name} is stored whole: no observation of its name, dtype and shape is kept.")
    if "reward" in fields and plan.recipe.gamma != 1:
        notes.append(f"rtg is discounted by {plan.recipe.gamma}.")
    if "reward" in fields and fields["reward"].shape:
        notes.append(f"There is no return-to-go: a reward has shape {fields['reward'].shape}.")
    return list(dict.fromkeys(notes))


def _codec_notes(plan: Plan, sizes: Mapping[str, int] | None, estimated: bool) -> list[str]:
    """One note for all the fields that are stored in one way."""
    alike: dict[str, list[str]] = {}
    for name in plan.data:
        if manner := plan.codec(name).note(""):
            alike.setdefault(manner, []).append(name)
    notes = []
    for names in alike.values():
        first, *others = names
        note = str(plan.codec(first).note(first))
        if others:
            note += f" The same holds for {listing(others, 20)}."
        if sizes is not None:
            size = byte_size(sum(sizes[name] for name in names))
            note += f" {'They take' if others else 'It takes'} {'about ' if estimated else ''}{size}."
        notes.append(note)
    return notes


def _has_like_next(source: Source, name: str) -> bool:
    field, next_field = source.fields[name], source.fields.get(next_name(name))
    if field.role != "observation" or next_field is None:
        return False
    return (next_field.dtype, next_field.shape) == (field.dtype, field.shape)


def _written_together(fields: list[Field], episodes: Episodes, recipe: Recipe) -> list[ArraySpec]:
    """The arrays that one task writes a chunk of, which therefore all have chunks of the same rows."""
    steps = episodes.steps
    specs = [_spec("data", field, steps, choose_codec(field, recipe)) for field in fields]
    most_rows = _even_share(steps, len(episodes))
    chunk_rows = min(most_rows, *(spec.chunk_rows for spec in specs))
    specs = [replace(spec, chunk_rows=chunk_rows) for spec in specs]
    return compressed(specs, [field.kind == "array" for field in fields]) if recipe.compress else specs


def _even_share(rows: int, episodes: int) -> int:
    """The most rows for a task, so that it has no more than `_TASK_EPISODES` of the average length."""
    tasks = max(1, math.ceil(episodes / _TASK_EPISODES))
    return max(1, math.ceil(rows / tasks))


def _episode_spec(group: str, field: Field, episodes: int, codec: Codec) -> ArraySpec:
    spec = _spec(group, field, episodes, codec)
    return replace(spec, chunk_rows=min(spec.chunk_rows, _even_share(episodes, episodes)))


def _spec(group: str, field: Field, rows: int, codec: Codec) -> ArraySpec:
    chunk_rows = codec.chunk_rows(rows, field.row_bytes)
    return codec.spec(under(group, field.name), field.dtype, field.shape, rows, chunk_rows)


def tasks_of(kind: TaskKind, names: tuple[str, ...], spec: ArraySpec, size: int) -> list[Task]:
    ranges = map(spec.chunk_range, range(spec.chunks))
    return [Task(kind, names, chunk, (stop - start) * size) for chunk, (start, stop) in enumerate(ranges)]
