"""The forms in which a normalizer is kept: its state, its own file, and the statistics of `fit-norm`."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from epistore.prep.normalizer.fitting import Normalize
from epistore.prep.scaling import Scaling
from epistore.schemas.chunking import ActionChunks
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field
from epistore.schemas.robot import Robot
from epistore.schemas.stats import FieldStats, Stats, json_numbers

_VERSION = 1
_PASS_A_STATE = "Pass the result of state_dict(), or the content of a `fit-norm --for minmax` file."
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RecursionError)


class _Unsuited(UsageError):
    """The file is sound, but cannot be read in this way."""


class Saved(msgspec.Struct, frozen=True, kw_only=True):
    """The file of `Normalizer.save`."""

    normalizer_version: int = _VERSION
    obs_keys: list[str] | None  # a list, since a tool that sorts an object's keys must not change the order
    obs_shapes: list[tuple[int, ...]]
    pad_dims: int | tuple[int, int] | None
    robot: Robot
    episodes_digest: str | None
    state: dict[str, Any]

    @property
    def shapes_by_key(self) -> dict[str, tuple[int, ...]] | None:
        return None if self.obs_keys is None else dict(zip(self.obs_keys, self.obs_shapes, strict=True))


def write(saved: Saved, path: str | PathLike[str]) -> None:
    if not isinstance(path, str | PathLike):
        raise UsageError(f"path must be a file's path, but is of type {type(path).__name__}.")
    target = Path(path)
    unfinished = target.parent / f".{uuid.uuid4().hex}.tmp"  # every rank may save at once
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(msgspec.json.format(msgspec.json.encode(saved)) + b"\n")
        unfinished.replace(target)
    except OSError as error:
        cause = f"the normalizer cannot be written ({error.strerror})."
        raise UsageError(cause, "Name a file in a folder that you may write to.", file=path) from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


@contextmanager
def reading(file: str | PathLike[str] | Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """A file's content. Whatever in it does not parse becomes our error."""
    place = os.fspath(file) if isinstance(file, str | PathLike) else None
    try:
        yield file if isinstance(file, Mapping) else json.loads(Path(file).read_bytes())
    except _Unsuited as error:
        raise UsageError(error.cause, error.remedy, file=place) from None
    except _MALFORMED as error:
        reason = error.cause if isinstance(error, UsageError) else error
        cause = f"these are not statistics that epistore wrote ({reason})."
        remedy = "Write them with `normalizer.save(FILE)` or `epistore fit-norm PATH -o FILE`."
        raise UsageError(cause, remedy, file=place) from None


def is_saved(document: Mapping[str, Any]) -> bool:
    return "normalizer_version" in document


def parse_saved(document: Mapping[str, Any], normalize: Normalize, obs_keys: Sequence[str] | None) -> Saved:
    """`normalize` and `obs_keys` are the arguments of `load`, which can change nothing in such a file."""
    if (version := document["normalizer_version"]) != _VERSION:
        cause = f"this normalizer's file has version {version}, and this epistore reads {_VERSION}."
        raise _Unsuited(cause, "Upgrade epistore.")
    saved = msgspec.convert(document, Saved)
    other_mode = normalize != "minmax" and saved.robot.modes != [normalize]
    other_keys = obs_keys is not None and list(obs_keys) != saved.obs_keys
    if other_mode or other_keys:
        cause = "a saved normalizer keeps its own modes and observations."
        raise _Unsuited(cause, "Load it without normalize and obs_keys.")
    return saved


def parse_native(document: Mapping[str, Any]) -> tuple[dict[str, Field], Stats]:
    fields = {
        name: Field.of(name, "float64", tuple(map(int, re.findall(r"\d+", shape))))
        for name, shape in document["shapes"].items()
    }
    fitted = {name: FieldStats.from_json(own) for name, own in document["fields"].items()}
    chunking = msgspec.convert(document["chunking"], ActionChunks | None)
    return fields, Stats(document["split"], np.arange(0), fitted, chunking, tuple(document["left_alone"]))


def side_state(side: str, scaling: Scaling) -> dict[str, Any]:
    """The keys of a state for `side`, which is "obs" or "act"."""
    names = ("center", "scale") if scaling.bounds is None else ("min", "max")
    arrays = scaling.bounds or (scaling.center, scaling.scale)
    return {f"{side}_{name}": json_numbers(array) for name, array in zip(names, arrays, strict=True)}


@contextmanager
def parsing_state() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except _MALFORMED as error:
        raise UsageError(f"this is not a normalizer's state ({error}).", _PASS_A_STATE) from None


def parse_side(state: Mapping[str, Any], side: str, eps: float) -> Scaling:
    ranged = f"{side}_center" not in state
    keys = [f"{side}_{name}" for name in (("min", "max") if ranged else ("center", "scale"))]
    if missing := [key for key in keys if key not in state]:
        raise UsageError(f"the normalizer's state lacks '{missing[0]}'.", _PASS_A_STATE)
    values = [state[key] for key in keys]
    first, second = (np.array(v.tolist() if hasattr(v, "tolist") else v, float).ravel() for v in values)
    if first.shape != second.shape:
        raise UsageError(f"'{keys[0]}' has {len(first)} values, but '{keys[1]}' has {len(second)}.")
    return Scaling.from_range(first, second, eps) if ranged else Scaling(first, second)
