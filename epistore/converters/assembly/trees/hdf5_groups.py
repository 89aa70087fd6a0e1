"""HDF5 files that hold each episode as a group of arrays."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import h5py
import numpy as np

from epistore.converters.assembly.episodic import EpisodicSource
from epistore.converters.assembly.field_inference import FieldInference, Layout, Member
from epistore.converters.assembly.keys.guessing import Held, undecided
from epistore.converters.assembly.keys.naming import language, usual_name
from epistore.converters.assembly.trees.hdf5_survey import (
    Batch,
    Form,
    Namer,
    Survey,
    Surveyed,
    survey,
    survey_apart,
)
from epistore.converters.assembly.trees.unwritten import Absent, warn_of_unwritten
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_extents import Extent
from epistore.converters.containers.arrays.hdf5_storage import BrokenLink
from epistore.schemas.episodes import Episodes, picked
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.parts import narrowed
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import choices, listing

_FEWEST_IN_BATCH = 64  # groups
_MOST_BATCHES = 48  # each opens the file, which takes longer the more groups it has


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


class Listed(NamedTuple):
    """A group that should be an episode. One that is not `wanted` is only counted, and need not be sound."""

    name: str
    path: str
    attributes: Mapping[str, Any] | None = None  # from outside the file
    wanted: bool = True


class _Kept(NamedTuple):
    """Those arrays of a form that the recipe needs."""

    form: Form
    members: list[Member]
    places: dict[str, int]  # in the form, by the field's name, as other episodes may spell the path otherwise


class _Group(NamedTuple):
    name: str
    path: str
    kept: _Kept
    offsets: Sequence[int]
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
        form, place = group.kept.form, group.kept.places[field.name]
        member = form.arrays[place]
        path = f"{group.path}/{member.source_name}"
        if offset := group.offsets[place]:
            return self._file.read_at(path, Extent(offset, member.dtype, member.shape), rows)
        return self._file.read(path, rows, member.source_name in form.encoded)

    def attributes(self, episode: int) -> dict[str, Any]:
        # Read late: a demo's `model_file` alone is tens of kilobytes.
        entry = self._groups[episode]
        try:
            found = {**(entry.attributes or {}), **self._file.attributes(entry.path)}
            for path in entry.kept.form.annotated:
                own = self._file.attributes(f"{entry.path}/{path}")
                found |= {f"{path}@{key}": value for key, value in own.items()}
            for path in entry.kept.form.values:
                found[f"{path}@" if path in found else path] = self._file.value(f"{entry.path}/{path}")
        except DataError as error:
            raise error.at(file=self.origins[0].path, episode=entry.name) from None
        return found

    def take_episodes(self, chosen: Ints) -> Self:
        part = narrowed(self, chosen)
        part._groups = picked(self._groups, chosen)
        return part

    def close(self) -> None:
        self._file.close()


class GroupScan:
    """Collects the groups that are episodes. With `flagged`, their last flags say how they ended."""

    def __init__(
        self, label: str, file: hdf5.LazyFile, context: ScanContext, namer: Namer, flagged: bool = False
    ) -> None:
        self._label = label
        self._file = file
        self._context = context
        self._recipe = context.recipe
        self._batch = partial(Batch, file, namer=namer, flagged=flagged)
        self.account = Account()
        self._inference = FieldInference(label, self._recipe, self.account)
        self._groups: list[_Group] = []
        self._kept: dict[Form, _Kept] = {}

    def add(self, listed: Sequence[Listed]) -> None:
        surveyed = self._survey([group.path for group in listed if group.wanted])
        for group in listed:
            if not group.wanted:
                self._inference.pass_over()
                continue
            found = next(surveyed)
            try:
                self._add(group, found)
            except DataError as error:
                if isinstance(error, BrokenLink):  # so that its return counts as a change
                    self.account.companions.add(error.target)
                self.account.skip_or_raise(error.at(file=self._label, episode=group.name), self._recipe)
                self._inference.pass_over()

    def _survey(self, paths: Sequence[str]) -> Iterator[Surveyed | DataError]:
        """The first group comes before the others are looked at, so a fault of them all is told at once."""
        yield from self._noted(survey(self._recipe, self._batch(paths[:1])))
        size = max(_FEWEST_IN_BATCH, math.ceil(len(paths) / _MOST_BATCHES))
        batches = [self._batch(paths[start : start + size]) for start in range(1, len(paths), size)]
        for found in self._context.map(survey_apart, batches):
            yield from self._noted(found)

    def _noted(self, found: Survey) -> list[Surveyed | DataError]:
        self.account.companions |= self._file.others(found.files)
        return found.groups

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
        layout = self._inference.layout()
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

    def _add(self, group: Listed, found: Surveyed | DataError) -> None:
        if isinstance(found, DataError):
            raise found
        form = found.form
        if form.length is None:
            self._refuse_without_actions(form.arrays)
        kept = self._kept.get(form)
        if kept is None:
            kept = self._kept[form] = self._keep(form)
        self._inference.add(group.name, form.length, kept.members)
        name, path, attributes, _ = group
        task = found.task or (language(attributes) if attributes else None)
        self._groups.append(
            _Group(name, path, kept, found.offsets, task, found.ending, attributes, found.absent)
        )

    def _keep(self, form: Form) -> _Kept:
        members = self._inference.wanted(m for m in form.arrays if m.source_name not in form.texts)
        places = {member.source_name: place for place, member in enumerate(form.arrays)}
        return _Kept(form, members, {member.name: places[member.source_name] for member in members})

    def _refuse_without_actions(self, arrays: Sequence[Member]) -> NoReturn:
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
