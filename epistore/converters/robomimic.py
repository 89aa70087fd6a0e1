"""robomimic's HDF5 layout, which robosuite, Isaac Lab, MimicGen, RoboCasa and LIBERO share."""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5g, h5o

from epistore.converters import hdf5
from epistore.converters.episodic import EpisodicSource
from epistore.converters.naming import mapped, rename
from epistore.converters.survey import Layout, Member, Survey
from epistore.converters.values import text_of
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT, Array, Field
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import choices, listing, natural_key

_NAMES = {"actions": "action", "rewards": "reward", "dones": "done", "obs": "obs", "next_obs": "next_obs"}
_DEMO = re.compile(r"demo_?\d+")
_LANGUAGE_KEYS = ("lang", "language_instruction", "language")
_JSON_WITH_LANGUAGE = ("ep_meta", "problem_info", "env_args")  # RoboCasa, LIBERO, robomimic

detect = hdf5.is_hdf5


def scan(path: Path, context: ScanContext) -> Source:
    file = hdf5.LazyFile(path)
    with contextlib.closing(file), hdf5.translated_errors():
        return _Scan(str(path), file, context.recipe).source()


class RobomimicSource(EpisodicSource):
    def __init__(
        self,
        layout: Layout,
        episodes: Episodes,
        origin: Origin,
        account: Account,
        file: hdf5.LazyFile,
        extras: list["_Extras"],
    ) -> None:
        super().__init__(layout, episodes, origin, account)
        self._file, self._extras = file, extras

    def read_member(self, episode: int, field: Field, rows: tuple[int, int] | None) -> Array:
        return self._file.read(f"data/{self.episodes.names[episode]}/{field.source_name or field.name}", rows)

    def attributes(self, episode: int) -> dict[str, Any]:
        # Read late: a demo's `model_file` alone is tens of kilobytes.
        name, (values, annotated) = self.episodes.names[episode], self._extras[episode]
        try:
            with hdf5.translated_errors():
                demo = h5py.Group(h5g.open(self._file.root.id, hdf5.encode(f"data/{name}")))
                found = hdf5.attributes(demo)
                for path in annotated:
                    found |= {f"{path}@{k}": v for k, v in hdf5.attributes(demo[hdf5.encode(path)]).items()}
                for path in values:
                    found[f"{path}@" if path in found else path] = hdf5.value_of(demo[hdf5.encode(path)][()])
        except DataError as error:
            raise error.at(file=self.origins[0].path, episode=name) from None
        return found

    def close(self) -> None:
        self._file.close()


_Extras = tuple[tuple[str, ...], tuple[str, ...]]  # datasets kept as attributes; nodes with attributes


class _Scan:
    def __init__(self, label: str, file: hdf5.LazyFile, recipe: Recipe) -> None:
        self.label, self.file, self.recipe = label, file, recipe
        self.account = Account()
        self.survey = Survey(label, recipe, self.account)
        self.demos: list[tuple[str, str | None, _Extras]] = []
        self.shared_extras: dict[_Extras, _Extras] = {}

    def source(self) -> Source:
        root = self.file.root
        if not isinstance(root.get("data"), h5py.Group):
            raise DataError(
                f"expected a group 'data' with demo_0, demo_1, ..., but the file holds: {listing(root)}.",
                "Check that it is the right file. docs/formats.md lists the layouts that epistore reads.",
            )
        data, names = root["data"], sorted(hdf5.members(root["data"].id), key=natural_key)
        metadata = hdf5.attributes(root) | hdf5.attributes(data)
        masks = self._masks(set(names))
        others = [name for name in hdf5.members(root.id) if name not in ("data", "mask")]
        chosen = masks.get(self.recipe.filter_key or "")  # demos outside it need not be sound
        for name in names:
            try:
                with hdf5.translated_errors():
                    if (not chosen or name in chosen) and not self._add(data.id, name):
                        others.append(f"data/{name}")
            except DataError as error:
                self.account.skip_or_raise(error.at(file=self.label, episode=name), self.recipe)
        if not self.demos:
            reasons = [f"{skipped.episode}: {skipped.reason}" for skipped in self.account.skipped[:3]]
            found = "no usable demos" if reasons else "no demos"
            raise DataError(
                f"the group 'data' holds {found}.", "Check that the recording was saved.", details=reasons
            )
        if others:
            self.account.warn(
                "left_out", f"{listing(others)} of {self.label}: not a demo or a mask, so left out."
            )
        layout = self.survey.layout()
        kept, tasks, extras = zip(*(self.demos[index] for index in layout.kept), strict=True)
        task = _language(metadata)
        episodes = Episodes.of(
            layout.lengths,
            kept,
            tasks=[own or task for own in tasks],
            splits={
                mask: np.flatnonzero([name in listed for name in kept]) for mask, listed in masks.items()
            },
            finals=layout.finals,
        )
        origin = Origin(self.label, "robomimic", metadata=metadata)
        return RobomimicSource(layout, episodes, origin, self.account, self.file, list(extras))

    def _add(self, data: Any, name: str) -> bool:
        """Surveys one member of `data`, or returns False if it is not a demo."""
        group = h5o.open(data, hdf5.encode(name))
        if not isinstance(group, h5g.GroupID) or not (_DEMO.fullmatch(name) or b"actions" in group):
            return False
        nodes = hdf5.walk(group)
        arrays = [
            Member(self._name(path), path, dtype, shape)
            for path, dtype, shape, _ in nodes
            if dtype is not None and shape is not None
        ]
        length = self._length(arrays)
        # Text that does not run along time, such as a model's XML, is an attribute of the demo.
        texts = [
            m.source_name for m in arrays if m.dtype == TEXT and m.shape not in ((length,), (length + 1,))
        ]
        empty = [node.path for node in nodes if node.dtype is not None and node.shape is None]
        extras = (*texts, *empty), tuple(node.path for node in nodes if node.has_attributes)
        keys = [key for key in (*_LANGUAGE_KEYS, *_JSON_WITH_LANGUAGE) if h5a.exists(group, key.encode())]
        task = _language({key: hdf5.value_of(h5py.Group(group).attrs[key]) for key in keys})
        self.survey.add(name, length, self.survey.wanted(m for m in arrays if m.source_name not in texts))
        self.demos.append((name, task, self.shared_extras.setdefault(extras, extras)))
        return True

    def _name(self, path: str) -> str:
        return mapped(path, self.recipe.mapping) or rename(path, _NAMES.get(path.partition("/")[0]))

    def _length(self, arrays: list[Member]) -> int:
        """That of the actions: `num_samples` is often wrong, and `dones` does not end a demo."""
        for wanted in ("action", *self.recipe.action_keys):
            for member in arrays:
                if member.shape and wanted in (member.name, member.name.partition("/")[0]):
                    return member.shape[0]
        found = [member.source_name for member in arrays]
        if self.recipe.action_keys:
            key = self.recipe.action_keys[0]
            raise DataError(f"it has neither 'actions' nor '{key}'.", choices(key, found))
        raise DataError(
            f"it has no array 'actions', only: {listing(found)}.",
            "Name the actions with --action-keys, or leave the demo out with --skip-bad.",
        )

    def _masks(self, demos: set[str]) -> dict[str, set[str]]:
        group, masks = self.file.root.get("mask"), {}
        for node in hdf5.walk(group.id) if isinstance(group, h5py.Group) else ():
            if node.dtype is None:
                continue
            empty = node.shape is None or 0 in node.shape
            listed = [] if empty else self.file.read(f"mask/{node.path}", None).ravel().tolist()
            masks[node.path] = set(map(text_of, listed))
            if len(masks[node.path]) < len(listed) and node.dtype == TEXT:
                self.account.notes.append(f"Mask '{node.path}' lists a demo twice; its split holds it once.")
            if absent := sorted(masks[node.path] - demos, key=natural_key):
                error = DataError(
                    f"mask '{node.path}' names {listing(absent)}, which the file lacks.",
                    "Mend the mask, or add --skip-bad to go on with the demos that are there.",
                    file=self.label,
                    episode=absent[0] if len(absent) == 1 or not self.recipe.skip_bad else listing(absent),
                )
                self.account.skip_or_raise(error, self.recipe)
                masks[node.path] &= demos
        return masks


def _language(attributes: Mapping[str, Any]) -> str | None:
    tables = [attributes]
    for key in _JSON_WITH_LANGUAGE:
        with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
            tables.append(dict(json.loads(attributes[key])))
    for table in tables:
        for key in _LANGUAGE_KEYS:
            text = table.get(key)
            if isinstance(text, list) and all(isinstance(part, str) for part in text):
                text = " ".join(text)
            if isinstance(text, str) and text and text != "dummy":
                return text
    return None
