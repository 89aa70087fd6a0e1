"""HDF5 files that hold each episode as a group of arrays."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5g

from epistore.converters.assembly.ends.cutting import Marks
from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.assembly.keys.guessing import Held, undecided
from epistore.converters.assembly.keys.naming import JSON_WITH_LANGUAGE, LANGUAGE_KEYS, language, usual_name
from epistore.converters.assembly.tables import Table
from epistore.converters.assembly.trees.unwritten import Absent, absent_rows, warn_of_unwritten
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_storage import BrokenLink, file_of, open_member
from epistore.schemas.episodes import UNKNOWN, Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Field
from epistore.schemas.recipe import Recipe, matches
from epistore.schemas.source import Account, Origin, Source
from epistore.schemas.wording import choices, listing

Namer = Callable[[list[str]], Mapping[str, str | None]]  # field names for paths; None for what is no data


def is_group_of_series(path: Path, name: str) -> bool:
    """Whether an episode is no compound dataset, bare matrix or group of numbered steps. A damaged one is."""
    with contextlib.suppress(DataError), hdf5.translated_errors(), hdf5.open_file(path) as file:
        if isinstance(episode := file[name], h5py.Dataset):
            has_groups = any(isinstance(file.get(key), h5py.Group) for key in file)
            return has_groups and not episode.dtype.names
        inner = hdf5.members(episode.id)
        if len(inner) == 1 and not usual_name(inner[0]) and getattr(episode.get(inner[0]), "ndim", 0) == 2:
            return False
        numbered = [key for key in inner if key[-1].isdigit() and isinstance(episode.get(key), h5py.Group)]
        return any(usual_name(key) == "action" for key in inner) or 2 * len(numbered) <= len(inner)
    return True


class _Extras(NamedTuple):
    values: tuple[str, ...]  # datasets that are kept as attributes
    annotated: tuple[str, ...]  # nodes that have attributes
    encoded: frozenset[str]  # datasets of JPEG or PNG bytes
    paths: tuple[tuple[str, str], ...]  # of each field, which other episodes may spell otherwise


class _Group(NamedTuple):
    name: str
    path: str
    extras: _Extras
    task: str | None
    ending: int
    attributes: Mapping[str, Any] | None
    absent: Absent | None


class GroupSource(EpisodicSource):
    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        file: hdf5.LazyFile,
        groups: Sequence[_Group],
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._file, self._groups = file, groups

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        group = self._groups[episode]
        path = dict(group.extras.paths).get(field.name, field.source_name or field.name)
        return self._file.read(f"{group.path}/{path}", rows, path in group.extras.encoded)

    def attributes(self, episode: int) -> dict[str, Any]:
        # Read late: a demo's `model_file` alone is tens of kilobytes.
        entry = self._groups[episode]
        try:
            with hdf5.translated_errors():
                group = h5py.Group(h5g.open(self._file.root.id, hdf5.encode(entry.path)))
                found = {**(entry.attributes or {}), **hdf5.attributes(group)}
                for path in entry.extras.annotated:
                    found |= {f"{path}@{k}": v for k, v in hdf5.attributes(group[hdf5.encode(path)]).items()}
                for path in entry.extras.values:
                    found[f"{path}@" if path in found else path] = hdf5.value_of(group[hdf5.encode(path)][()])
        except DataError as error:
            raise error.at(file=self.origins[0].path, episode=entry.name) from None
        return found

    def close(self) -> None:
        self._file.close()


class GroupScan:
    """Surveys groups one at a time. With `flagged`, their last flags say how they ended."""

    def __init__(
        self, label: str, file: hdf5.LazyFile, recipe: Recipe, namer: Namer, flagged: bool = False
    ) -> None:
        self._label = label
        self._file = file
        self._recipe = recipe
        self._namer = namer
        self._flagged = flagged
        self.account = Account()
        self._survey = FieldInference(label, recipe, self.account)
        self._groups: list[_Group] = []
        self._shared: dict[_Extras, _Extras] = {}
        self._names: dict[tuple[str, ...], Mapping[str, str | None]] = {}

    def add(self, name: str, path: str, attributes: Mapping[str, Any] | None = None) -> None:
        try:
            with hdf5.translated_errors():
                self._add(name, path, attributes)
        except DataError as error:
            if isinstance(error, BrokenLink):  # so that its return counts as a change
                self.account.companions.add(error.target)
            self.account.skip_or_raise(error.at(file=self._label, episode=name), self._recipe)
            self.pass_over()

    def pass_over(self) -> None:
        """Counts an episode that is not read, so that those after it keep their numbers."""
        self._survey.pass_over()

    def leave_out(self, paths: Iterable[str]) -> None:
        if others := list(paths):
            self.account.warn("left_out", f"{listing(others)} of {self._label}: not an episode, so left out.")

    def source(
        self, origin: Origin, masks: Mapping[str, set[str]] | None = None, unit: str = "episodes"
    ) -> Source:
        if not self._groups:
            reasons = [f"{skipped.episode}: {skipped.reason}" for skipped in self.account.skipped[:3]]
            found = f"no usable {unit}" if reasons else f"no {unit}"
            raise DataError(f"it holds {found}.", "Check that the recording was saved.", details=reasons)
        layout = self._survey.layout()
        kept = [self._groups[index] for index in layout.kept]
        episodes = layout.episodes(
            [group.name for group in kept],
            endings=[group.ending for group in kept],
            tasks=[group.task for group in kept],
            splits={
                mask: np.flatnonzero([g.name in listed for g in kept])
                for mask, listed in (masks or {}).items()
            },
        )
        source = GroupSource(layout, episodes, origin, self.account, self._file, kept)
        warn_of_unwritten(source, {place: group.absent for place, group in enumerate(kept) if group.absent})
        return source

    def _add(self, name: str, home: str, attributes: Mapping[str, Any] | None) -> None:
        if not isinstance(group := open_member(self._file.root.id, hdf5.encode(home)), h5g.GroupID):
            raise DataError(
                "expected a group of arrays, but it is one array.", "Leave it out with --skip-bad."
            )
        self.account.companions |= self._file.others([file_of(group)])
        nodes = hdf5.walk(group)
        self.account.companions |= self._file.others(file for node in nodes for file in node.files)
        datasets = [node for node in nodes if node.dtype is not None and node.shape is not None]
        if (paths := tuple(node.path for node in datasets)) not in self._names:
            self._names[paths] = self._namer(list(paths))
        arrays = [
            Member(field, node.path, str(node.dtype), node.shape or (), node.picture and node.picture.coding)
            for node in datasets
            if (field := self._names[paths][node.path]) is not None
        ]
        length = self._length(arrays)
        # Text that does not run along time, such as a model's XML, is an attribute of the episode.
        texts = [
            m.source_name for m in arrays if m.dtype == TEXT and m.shape not in ((length,), (length + 1,))
        ]
        empty = [node.path for node in nodes if node.dtype is not None and node.shape is None]
        annotated = tuple(node.path for node in nodes if node.has_attributes)
        encoded = frozenset(node.path for node in nodes if node.picture)
        keys = [key for key in (*LANGUAGE_KEYS, *JSON_WITH_LANGUAGE) if h5a.exists(group, key.encode())]
        words = {key: hdf5.value_of(h5py.Group(group).attrs[key]) for key in keys}
        words |= {key: hdf5.value_of(h5py.Group(group)[key][()]) for key in texts if key in LANGUAGE_KEYS}
        ending = self._ending(home, arrays, length) if self._flagged and length else UNKNOWN
        wanted = self._survey.wanted(m for m in arrays if m.source_name not in texts)
        self._survey.add(name, length, wanted)
        extras = _Extras((*texts, *empty), annotated, encoded, tuple(member[:2] for member in wanted))
        extras = self._shared.setdefault(extras, extras)
        absent = absent_rows(nodes) or None
        task = language(words) or language(attributes or {})
        self._groups.append(_Group(name, home, extras, task, ending, attributes, absent))

    def _ending(self, home: str, arrays: list[Member], length: int) -> int:
        flags = [m for m in arrays if m.name in ("done", "truncated") and m.shape[:1] == (length,)]
        last = {m[:2]: self._file.read(f"{home}/{m.source_name}", (length - 1, length)) for m in flags}
        return Marks.of(Table(1, last)).last_ending()

    def _length(self, arrays: list[Member]) -> int:
        """That of the actions: counts in attributes are often wrong, and a done flag may not end it."""
        for wanted in ("action", *self._recipe.action_keys):
            for member in arrays:
                if member.shape and matches(wanted, member.name, member.source_name):
                    return member.shape[0]
        found = [member.source_name for member in arrays]
        if self._recipe.action_keys:
            key = self._recipe.action_keys[0]
            raise DataError(f"it has neither 'actions' nor '{key}'.", choices(key, found))
        cause = f"it has no array 'actions', only: {listing(found)}."
        if self._groups or not arrays:
            remedy = "Name the actions with --action-keys, or leave the episode out with --skip-bad."
            raise DataError(cause, remedy)
        contents = [Held(member.source_name, member.dtype, member.shape) for member in arrays]
        error = undecided(contents, self._recipe, cause)
        error.remedy += " If only this episode lacks them, leave it out with --skip-bad."
        raise error
