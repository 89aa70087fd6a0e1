"""ALOHA and ACT: one HDF5 file for each episode."""

import contextlib
import re
from functools import partial
from pathlib import Path

from epistore.converters.assembly.keys.naming import store_names
from epistore.converters.assembly.trees.hdf5_groups import GroupScan, Listed
from epistore.converters.containers.arrays import hdf5
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Origin, ScanContext, Source

_JPEG_LENGTHS = "compress_len"  # which the bytes themselves give


def detect(path: Path) -> bool:
    names = set(hdf5.top_level(path, "observations"))
    is_flat_log = bool(names & {"terminals", "timeouts", "done", "dones"})
    return (
        "action" in names and not is_flat_log and bool(names & {"observations/qpos", "observations/images"})
    )


def scan(path: Path, context: ScanContext) -> Source:
    with contextlib.closing(hdf5.LazyFile(path)) as file, hdf5.translated_errors():
        groups = GroupScan(str(path), file, context, partial(_names, recipe=context.recipe))
        groups.add([Listed(path.stem, ".")])
        return groups.source(Origin(str(path), "aloha", metadata=file.attributes()))


def _names(paths: list[str], recipe: Recipe) -> dict[str, str | None]:
    names = store_names(paths, recipe.mapping)
    return {p: None if p == _JPEG_LENGTHS else re.sub(r"^obs/images/", "obs/", n) for p, n in names.items()}
