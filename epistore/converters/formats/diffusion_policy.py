"""Diffusion Policy's and UMI's replay buffers: Zarr, as a folder or a zip, with `meta/episode_ends`."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.assembly.field_inference import field_fault, step_shape
from epistore.converters.assembly.keys.naming import mapped, usual_name
from epistore.converters.containers import compression
from epistore.converters.containers.arrays.zarr_arrays import ZarrArrays
from epistore.converters.containers.values import to_json
from epistore.prep.frames.images import is_picture
from epistore.schemas.episodes import Episodes
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Array, Field, Ints
from epistore.schemas.limits import MAX_METADATA_VALUES
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source

_ENDS = "meta/episode_ends"
_SAMPLED_FRAMES = 5


def detect(path: Path) -> bool:
    if path.is_dir():
        return any((path / _ENDS / name).is_file() for name in (".zarray", "zarr.json"))
    if not compression.head(path, 4).startswith(compression.ZIP):
        return False
    try:
        return any(f"{_ENDS}/" in name for name in compression.zip_members(path))
    except DataError:
        return path.name.lower().endswith(".zarr.zip")  # for `scan` to explain


def scan(path: Path, context: ScanContext) -> Source:
    with contextlib.closing(source := ReplayBuffer(path)):
        source.survey(context.recipe)
    return source


class ReplayBuffer(Source):
    def __init__(self, path: Path) -> None:
        self._label, self._arrays, self.account = str(path), ZarrArrays(path, _ENDS), Account()
        self._paths: dict[str, str] = {}

    def survey(self, recipe: Recipe) -> None:
        arrays, account = self._arrays, self.account
        ends = arrays.read(_ENDS)
        if arrays.absent_chunks(_ENDS) or ends.ndim != 1 or ends.dtype.kind not in "iu" or not len(ends):
            raise DataError(f"{_ENDS} is empty or damaged.", "Copy or record it again.")
        if (lengths := np.diff(ends.astype(np.int64), prepend=0)).min() < 0:
            raise DataError(f"{_ENDS} goes backwards.", "Mend it.", episode=int(lengths.argmin()))
        self.episodes = Episodes.of(lengths)
        fields, whole = dict[str, Field](), dict[str, Field]()
        metadata = to_json(arrays.attributes())
        for path in (path for path in arrays.paths if path != _ENDS):
            group, _, key = path.partition("/")
            name = _name(key, recipe) if group == "data" else key or path
            if not recipe.needs(name, key):
                account.left_out[name] = key
                continue
            dtype, shape = arrays.describe(path)
            if group != "data" and shape[:1] != (len(ends),):
                if math.prod(shape) <= MAX_METADATA_VALUES:
                    metadata[path] = to_json(arrays.read(path))
                else:
                    account.warn(
                        "left_out", f"{path} of {self._label} is not per step or episode, so left out."
                    )
                continue
            if group == "data" and shape[:1] != (self.episodes.steps,):
                cause = f"it has shape {shape}, but the episodes end at row {self.episodes.steps:,}."
                raise DataError(cause, "Mend it, or leave it out with --drop.", field=key)
            if name in self._paths:
                raise DataError(
                    f"{self._paths[name]} and {path} would both become '{name}'.", "Rename one with --map."
                )
            field = Field.of(name, dtype, step_shape(name, shape[1:]), source_name=key)
            if fault := field_fault(field):
                raise DataError(f"it has {fault}.", "Leave it out with --drop.", field=key)
            self._paths[name] = path
            if absent := arrays.absent_chunks(path):
                message = (
                    f"{path} of {self._label} lacks {absent:,} of its chunks, "
                    "which Zarr reads as its fill value."
                )
                account.warn("absent_chunks", f"{message} Unless they were all zero, the copy is incomplete.")
            if group == "data":
                fields[name] = self._narrowed(field, recipe)
            else:
                whole[name] = field
        if "action" not in fields and not recipe.action_keys:
            account.note("There is no action. Join one from other fields with --action-keys.")
        self.fields, self.episode_fields = fields, whole
        self.origins = [Origin(self._label, "diffusion-policy", metadata=metadata)]

    def _narrowed(self, field: Field, recipe: Recipe) -> Field:
        """Float pictures are taken for bytes if some frames are. The rest are checked as they are read."""
        as_bytes = field.replace(dtype="uint8")
        is_float_picture = field.kind == "image" and field.dtype.startswith("float") and is_picture(as_bytes)
        if recipe.float_images or not is_float_picture or not self.episodes.steps:
            return field
        rows = np.unique(np.linspace(0, self.episodes.steps - 1, _SAMPLED_FRAMES).astype(int))
        frames = [self._arrays.read(self._paths[field.name], (row, row + 1)) for row in rows.tolist()]
        are_bytes = all(_as_bytes(frame)[1] is None for frame in frames)
        if not are_bytes or max(map(np.max, frames)) <= 1:
            return field
        self.account.note(
            f"{field.name} is {field.dtype} that holds whole numbers 0 to 255, and becomes uint8."
        )
        return as_bytes

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Array]:
        return {name: self._rows(self.fields[name], start, stop) for name in names}

    def _rows(self, field: Field, start: int, stop: int) -> Array:
        try:
            values = self._arrays.read(self._paths[field.name], (start, stop))
        except DataError as error:
            raise error.at(file=self._label) from None
        values = values.reshape(stop - start, *field.shape)
        if values.dtype.kind != "f" or field.dtype != "uint8":
            return values.astype(field.numpy_dtype)
        narrow, row = _as_bytes(values)
        if row is not None:
            episode, step = self.episodes.locate(start + row)
            cause = "the frame has a value that is no whole number from 0 to 255, unlike the frames sampled."
            remedy = "Add --float-images to keep the floats."
            fault = DataError(cause, remedy, flags=["--float-images"])
            raise fault.at(file=self._label, episode=episode, field=field.name, row=step)
        return narrow

    def read_episode_field(self, name: str, episodes: Ints) -> Array:
        values: Any = self._arrays.read(self._paths[name])[episodes]
        return np.asarray(values, self.episode_fields[name].numpy_dtype)

    def close(self) -> None:
        self._arrays.close()


def _name(key: str, recipe: Recipe) -> str:
    head, _, rest = key.partition("/")
    usual = usual_name(head)
    if usual in ("action", "reward", "done", "truncated") and (not rest or usual == "action"):
        return mapped(key, recipe.mapping) or usual + key[len(head) :]
    return mapped(key, recipe.mapping) or (key if head in ("obs", "next_obs") and rest else f"obs/{key}")


def _as_bytes(values: Array) -> tuple[Array, int | None]:
    """The values as uint8, and the first row that this changes."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    changed = narrow != values
    return narrow, int(np.argwhere(changed)[0, 0]) if changed.any() else None
