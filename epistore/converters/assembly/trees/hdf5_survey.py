"""Looking into the groups that are episodes. Each is independent of the others, so workers share them."""

import contextlib
import copy
from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from h5py import h5g

from epistore.converters.assembly.ends.cutting import Marks
from epistore.converters.assembly.field_inference import Member
from epistore.converters.assembly.keys.naming import JSON_WITH_LANGUAGE, LANGUAGE_KEYS, language
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.trees.unwritten import Absent, absent_rows
from epistore.converters.containers.arrays import hdf5, hdf5_attributes
from epistore.converters.containers.arrays.hdf5_nodes import Node
from epistore.converters.containers.arrays.hdf5_storage import file_of, open_member
from epistore.schemas.episodes import UNKNOWN
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.source import ScanContext

# Field names for paths, and None for what is no data. It is sent to workers, so it cannot be a closure.
Namer = Callable[[list[str]], Mapping[str, str | None]]

_WORDS = [key.encode() for key in (*LANGUAGE_KEYS, *JSON_WITH_LANGUAGE)]


class Form(NamedTuple):
    """What groups with like arrays have in common, kept once however many there are."""

    length: int | None  # None without actions
    arrays: tuple[Member, ...]
    values: tuple[str, ...]  # datasets that are kept as attributes
    texts: tuple[str, ...]  # those of them that are among the arrays
    annotated: tuple[str, ...]  # nodes that have attributes
    encoded: frozenset[str]  # datasets of JPEG or PNG bytes


class Surveyed(NamedTuple):
    """One group that could be read."""

    form: Form
    offsets: Sequence[int]  # of each of the form's arrays, and 0 for one that HDF5 must read
    task: str | None
    ending: int
    absent: Absent | None


class Survey(NamedTuple):
    """What a batch was found to hold."""

    groups: list[Surveyed | DataError]  # without `skip_bad`, they end at the first error
    files: set[str]  # all that were read, through links too


class Batch(NamedTuple):
    """Some groups of a file. With `flagged`, their last flags say how they ended."""

    file: hdf5.LazyFile
    paths: Sequence[str]
    namer: Namer
    flagged: bool


def survey_apart(context: ScanContext, batch: Batch) -> Survey:
    """Opens the file for this batch alone, as a worker must."""
    with contextlib.closing(copy.copy(batch.file)) as file:
        return survey(context.recipe, batch._replace(file=file))


def survey(recipe: Recipe, batch: Batch) -> Survey:
    surveyor = _Surveyor(recipe, batch)
    groups: list[Surveyed | DataError] = []
    for path in batch.paths:
        try:
            with hdf5.translated_errors():
                groups.append(surveyor.look_into(path))
        except DataError as error:
            groups.append(error)
            if not recipe.skip_bad:
                break
    return Survey(groups, surveyor.files)


class _Surveyor:
    def __init__(self, recipe: Recipe, batch: Batch) -> None:
        self._recipe = recipe
        self._file, _, self._namer, self._flagged = batch
        self._names: dict[tuple[str, ...], Mapping[str, str | None]] = {}
        self._forms: dict[Form, Form] = {}
        self.files: set[str] = set()

    def look_into(self, home: str) -> Surveyed:
        group = open_member(self._file.root.id, hdf5.encode(home))
        if not isinstance(group, h5g.GroupID):
            raise DataError(
                "expected a group of arrays, but it is one array.", "Leave it out with --skip-bad."
            )
        self.files.add(file_of(group))
        nodes = self._file.walk(group)
        self.files.update(file for node in nodes for file in node.files)
        form = self._form(nodes)
        offset_by_path = {node.path: self._file.offset(node) or 0 for node in nodes}
        offsets = array("q", [offset_by_path[member.source_name] for member in form.arrays])
        ending = self._ending(home, form.arrays, form.length) if self._flagged and form.length else UNKNOWN
        return Surveyed(form, offsets, self._task(home, group, form), ending, absent_rows(nodes) or None)

    def _form(self, nodes: list[Node]) -> Form:
        datasets = [node for node in nodes if node.dtype is not None and node.shape is not None]
        paths = tuple(node.path for node in datasets)
        if paths not in self._names:
            self._names[paths] = self._namer(list(paths))
        names = self._names[paths]
        arrays = tuple(
            Member(name, node.path, str(node.dtype), node.shape or (), node.picture and node.picture.coding)
            for node in datasets
            if (name := names[node.path]) is not None
        )
        length = self._length(arrays)
        along_time = () if length is None else ((length,), (length + 1,))
        # Text that does not run along time, such as a model's XML, is an attribute of the episode.
        texts = tuple(m.source_name for m in arrays if m.dtype == TEXT and m.shape not in along_time)
        empty = [node.path for node in nodes if node.dtype is not None and node.shape is None]
        annotated = tuple(node.path for node in nodes if node.has_attributes)
        encoded = frozenset(node.path for node in nodes if node.picture)
        form = Form(length, arrays, (*texts, *empty), texts, annotated, encoded)
        return self._forms.setdefault(form, form)

    def _length(self, arrays: Sequence[Member]) -> int | None:
        """That of the actions: counts in attributes are often wrong, and a done flag may not end it."""
        for wanted in ("action", *self._recipe.action_keys):
            for member in arrays:
                if member.shape and matches(wanted, member.name, member.source_name):
                    return member.shape[0]
        return None

    def _ending(self, home: str, arrays: Sequence[Member], length: int) -> int:
        flags = [m for m in arrays if m.name in ("done", "truncated") and m.shape[:1] == (length,)]
        last = {m[:2]: self._file.read(f"{home}/{m.source_name}", (length - 1, length)) for m in flags}
        return Marks.of(Table(1, last)).last_ending()

    def _task(self, home: str, group: Any, form: Form) -> str | None:
        names = hdf5_attributes.names_of(group)
        words = hdf5_attributes.read_some(group, [name for name in _WORDS if name in names])
        words |= {key: self._file.value(f"{home}/{key}") for key in form.texts if key in LANGUAGE_KEYS}
        return language(words) if words else None
