"""D4RL's flat HDF5: one array for each field, over all steps."""

import contextlib
import math
from pathlib import Path
from typing import Any

from epistore.converters.assembly.ends.bounds import names_bounds
from epistore.converters.assembly.ends.continuity import Continuity, compared_rows
from epistore.converters.assembly.ends.cutting import Marks, going_on_flag, is_mark, note_opposite, opposite
from epistore.converters.assembly.ends.segments import Cuts, cut
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.assembly.keys.guessing import Held, undecided
from epistore.converters.assembly.keys.naming import store_names, usual_name
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.trees.runs import Part, action_rank
from epistore.converters.assembly.trees.unwritten import absent_rows, by_episode, warn_of_unwritten
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_nodes import Node
from epistore.converters.formats.hdf5 import is_flat
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import NUMERIC_DTYPES, Array, Field, next_name, role_of
from epistore.schemas.limits import MAX_METADATA_VALUES
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import listing


def detect(path: Path) -> bool:
    names = hdf5.top_level(path)
    has_usual_names = any(usual_name(name) in ("obs", "action", "reward") for name in names)
    return "data" not in names and has_usual_names and is_flat(path)


def scan(path: Path, context: ScanContext) -> Source:
    file = hdf5.LazyFile(path)
    with contextlib.closing(file), hdf5.translated_errors():
        return _scan(str(path), file, context.recipe)


class WholeFile(EpisodicSource):
    """The arrays of a file as one episode."""

    def __init__(
        self,
        layout: Layout,
        origin: Origin,
        account: Account,
        file: hdf5.LazyFile,
        encoded: set[str],
        negates_done: bool,
    ) -> None:
        super().__init__(layout, Episodes.of(layout.lengths, finals=layout.finals), origin, account)
        self._file, self._encoded = file, encoded
        self._negates_done = negates_done

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        path = field.source_name or field.name
        values = self._file.read(path, rows, path in self._encoded)
        return opposite(values) if field.name == "done" and self._negates_done else values

    def close(self) -> None:
        self._file.close()


def _attributes(file: hdf5.LazyFile, nodes: list[Node]) -> dict[str, Any]:
    """Those of the file, and as `path@key` those of its groups and arrays."""
    paths = {node.path for node in nodes}
    found = {f"@{key}" if key in paths else key: value for key, value in file.attributes().items()}
    for node in nodes:
        if node.has_attributes:
            own = file.attributes(node.path)
            found |= {f"{node.path}@{key}": value for key, value in own.items()}
    return found


def _first_observations(whole: WholeFile) -> dict[str, Array]:
    """The first rows of the vectors that have a next observation, and of those."""
    arrays: dict[str, Array] = {}
    for name, field in whole.fields.items():
        if field.kind == "array" and next_name(name) in whole.fields:
            rows = compared_rows((int(whole.episodes.lengths[0]), *field.shape))
            with contextlib.suppress(DataError):  # damage is reported with its episode, when that is read
                arrays |= whole.read([name, next_name(name)], 0, rows)
    return arrays


def _scan(label: str, file: hdf5.LazyFile, recipe: Recipe) -> Source:
    everything = file.walk()
    nodes = [node for node in everything if node.dtype is not None]
    names = store_names((node.path for node in nodes), recipe.mapping)
    members = [
        Member(names[n.path], n.path, str(n.dtype), n.shape or (), n.picture and n.picture.coding)
        for n in nodes
    ]
    wanted = ("action", *recipe.action_keys)
    actions = [m for m in members if m.shape and any(matches(key, m.name, m.source_name) for key in wanted)]
    if not actions:
        contents = [Held(member.source_name, member.dtype, member.shape) for member in members]
        raise undecided(contents, recipe, f"it has no actions, only: {listing(names)}.")
    parts = {node.path: Part.of(node, node.path) for node in nodes}
    action = min(actions, key=lambda member: action_rank(parts[member.source_name], member.name, recipe))
    steps, account = action.shape[0], Account()
    per_step: list[Member] = []
    metadata = _attributes(file, everything)
    numeric = {m[:2]: m for m in members if m.dtype in NUMERIC_DTYPES and m.shape in ((steps,), (steps, 1))}
    going_on = None if "done" in names.values() else going_on_flag(numeric)
    if going_on:
        members.append(numeric[going_on]._replace(name="done", dtype="bool"))
        note_opposite(going_on[1], account)
    for member in members:
        name, path, _, shape, _ = member
        if name in ("done", "truncated") and (shape[:1] != (steps,) or math.prod(shape) != steps):
            remedy = "Save one flag a step, with the episodes end to end."
            raise DataError(f"expected {steps:,} flags, but found shape {shape}.", remedy, field=path)
        runs_along_time = shape[:1] in ((steps,), (steps + 1,)) and not path.startswith("metadata/")
        if role_of(name) != "other" or runs_along_time:
            per_step.append(member)
        elif not recipe.needs(name, path):
            account.left_out[name] = path
        elif math.prod(shape) <= MAX_METADATA_VALUES // 10:
            metadata[path] = file.value(path)
            if shape and not path.startswith("metadata/"):
                account.notes.append(
                    f"{path} has shape {shape} for {steps:,} steps, and is kept as metadata."
                )
        else:
            account.left_out[name] = path
            account.notes.append(f"{path} is left out: it has shape {shape} for {steps:,} steps.")
    survey = FieldInference(label, recipe, account)
    survey.add("the file", steps, survey.wanted(per_step))
    encoded = {node.path for node in nodes if node.picture}
    origin = Origin(label, "d4rl", metadata=metadata)
    whole = WholeFile(survey.layout(), origin, account, file, encoded, negates_done=bool(going_on))
    marking = [m for m in members if m.shape and (is_mark(*m[:2]) or names_bounds(m.source_name))]
    flags = {m[:2]: file.read(m.source_name, None) for m in marking}
    if going_on:
        flags["done", going_on[1]] = opposite(flags["done", going_on[1]])
    marks = Marks.of(Table(steps, flags))
    continuity = Continuity(label, recipe.split_on)
    continuity.add("the file", _first_observations(whole), marks)
    continuity.judge(next((path for name, path in flags if name == "done"), None), account)
    account.notes.append(f"Read as flat arrays over all steps. {marks.describe(recipe.split_on)}")
    source = cut(whole, [Cuts.of(marks, recipe.split_on)], listed=False)
    account.companions |= file.others(path for node in nodes for path in node.files)
    warn_of_unwritten(source, by_episode(absent_rows(nodes), source.episodes))
    return source
