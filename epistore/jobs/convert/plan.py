"""Planning: where every row goes, and the tasks that put it there. Each task owns whole chunk files."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from epistore.prep.images import channels_first, is_picture
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import TEXT, Field, next_name
from epistore.schemas.manifest import Encoding
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source
from epistore.store.arrays.spec import ArraySpec, even_chunk_rows, page_rows
from epistore.store.codecs.coders import DEFAULT_QUALITY, Jpeg
from epistore.store.paths import check_no_nesting, under
from epistore.store.remote.location import Location

_SUBSAMPLED_SIDE = 128
_SHARD_ROWS = 1 << 16
_ATTRIBUTE_ROWS = 1 << 12


class Task(NamedTuple):
    """One chunk of some arrays. `size` is the bytes it reads, to show progress by."""

    kind: Literal["steps", "final", "episode_field", "attributes"]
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

    @property
    def specs(self) -> list[ArraySpec]:
        return [*self.data.values(), *self.finals.values(), *self.episode_fields.values(), self.attributes]

    def keeps_jpeg(self, name: str) -> bool:
        """Whether a field's JPEG bytes go into the store as they are."""
        return _keeps_jpeg(self.source.fields[name], self.recipe)

    def jpeg(self, name: str) -> Jpeg:
        field = self.source.fields[name]
        is_plain_video = (
            field.coding == "video" and not self.recipe.resize and min(field.shape[:2]) >= _SUBSAMPLED_SIDE
        )
        return Jpeg(self.recipe.quality or DEFAULT_QUALITY, is_plain_video)


def make_plan(source: Source, recipe: Recipe, root: Location) -> Plan:
    fields, steps, count = source.fields, source.episodes.steps, len(source.episodes)
    check_no_nesting(fields)
    check_no_nesting(source.episode_fields)
    nexts = {name: next_name(name) for name in fields if _has_like_next(source, name)}
    encodings = {name: _encoding(field, recipe) for name, field in fields.items()}
    data: dict[str, ArraySpec] = {}
    tasks: list[Task] = []
    for names in source.read_groups([name for name in fields if name not in nexts.values()]):
        rows = min(_spec("data", fields[name], steps, encodings[name]).chunk_rows for name in names)
        specs = [_spec("data", fields[name], steps, encodings[name], rows) for name in names]
        if recipe.compress:
            specs = compressed(specs, [fields[name].kind == "array" for name in names])
        data |= zip(names, specs, strict=True)
        size = sum(fields[name].row_bytes * (2 if name in nexts else 1) for name in names)
        tasks += _tasks(
            "steps", names, max((data[name] for name in names), key=lambda spec: spec.chunks), size
        )
    ended = [name for name in data if name in nexts or name in source.episodes.finals]
    # Beside JPEG that is kept, a second lossy encoding would make the final rows worse than the rest.
    exact: dict[str, Encoding] = {name: "lz4" for name in ended if _keeps_jpeg(fields[name], recipe)}
    finals = {name: _spec("final", fields[name], count, (encodings | exact)[name]) for name in ended}
    arrays = {name: _spec("meta/arrays", f, count, _plain(f)) for name, f in source.episode_fields.items()}
    attributes = ArraySpec(
        "meta/attributes", TEXT, (), count, even_chunk_rows(count, 1, _ATTRIBUTE_ROWS), "text"
    )
    for name, spec in finals.items():
        tasks += _tasks("final", (name,), spec, spec.row_bytes)
    for name, spec in arrays.items():
        tasks += _tasks("episode_field", (name,), spec, spec.row_bytes)
    tasks += _tasks("attributes", (), attributes, 0)
    return Plan(source, recipe, root, data, nexts, finals, arrays, attributes, tasks)


def compressed(specs: list[ArraySpec], chosen: list[bool]) -> list[ArraySpec]:
    """Arrays that are written together, some in pages. All their chunks then end at a page's end."""
    pages = [
        page_rows(spec) if own and spec.row_bytes else 0 for spec, own in zip(specs, chosen, strict=True)
    ]
    rows = -(-specs[0].chunk_rows // max(1, *pages)) * max(1, *pages)
    return [
        replace(spec, chunk_rows=rows, encoding="zstd" if page else spec.encoding, page_rows=page or 1)
        for spec, page in zip(specs, pages, strict=True)
    ]


def plan_notes(plan: Plan) -> list[str]:
    """What the store holds differently from the source."""
    fields, notes = plan.source.fields, []
    for name, spec in plan.data.items():
        if plan.keeps_jpeg(name):
            notes.append(f"{name} is stored as JPEG, with the source's bytes as they are.")
        elif spec.encoding == "jpeg":
            quality = plan.recipe.quality or DEFAULT_QUALITY
            notes.append(f"{name} is stored as JPEG of quality {quality}, which is lossy.")
        elif plan.recipe.images == "jpeg" and fields[name].kind == "image":
            notes.append(f"{name} stays lossless: JPEG is only for uint8 pictures of 1 or 3 channels.")
        if fields[name].role == "next_observation":
            notes.append(f"{name} is stored whole: no observation of its name, dtype and shape is kept.")
    if plan.recipe.quality and all(spec.encoding != "jpeg" for spec in plan.data.values()):
        raise UsageError("--quality applies only to JPEG, and nothing is stored so.", "Add --images jpeg.")
    if "reward" in fields and plan.recipe.gamma != 1:
        notes.append(f"rtg is discounted by {plan.recipe.gamma}.")
    if "reward" in fields and fields["reward"].shape:
        notes.append(f"There is no return-to-go: a reward has shape {fields['reward'].shape}.")
    return notes


def _has_like_next(source: Source, name: str) -> bool:
    field, following = source.fields[name], source.fields.get(next_name(name))
    if field.role != "observation" or following is None:
        return False
    return (following.dtype, following.shape) == (field.dtype, field.shape)


def _keeps_jpeg(field: Field, recipe: Recipe) -> bool:
    return field.coding == "jpeg" and _encoding(field, recipe) == "jpeg" and recipe.quality is None


def _plain(field: Field) -> Encoding:
    return "text" if field.kind == "text" else "raw"


def _encoding(field: Field, recipe: Recipe) -> Encoding:
    if field.kind != "image" or recipe.images == "raw":
        return _plain(field)
    fits_jpeg = is_picture(field) and not channels_first(field) and field.shape[2:] in ((), (1,), (3,))
    return (
        "jpeg"
        if fits_jpeg and (recipe.images == "jpeg" or (recipe.images == "auto" and field.coding))
        else "lz4"
    )


def _spec(
    group: str, field: Field, rows: int, encoding: Encoding, chunk_rows: int | None = None
) -> ArraySpec:
    if chunk_rows is None and encoding == "raw":
        chunk_rows = even_chunk_rows(rows, field.row_bytes)
    elif chunk_rows is None:
        chunk_rows = even_chunk_rows(rows, field.row_bytes // (4 if encoding == "jpeg" else 1), _SHARD_ROWS)
    return ArraySpec(under(group, field.name), field.dtype, field.shape, rows, chunk_rows, encoding)


def _tasks(
    kind: Literal["steps", "final", "episode_field", "attributes"],
    names: tuple[str, ...],
    spec: ArraySpec,
    size: int,
) -> list[Task]:
    ranges = map(spec.chunk_range, range(spec.chunks))
    return [Task(kind, names, chunk, (stop - start) * size) for chunk, (start, stop) in enumerate(ranges)]
