"""ALOHA and ACT: one HDF5 file for each episode."""

import contextlib
import re
from pathlib import Path

from epistore.converters.assembly.keys.naming import store_names
from epistore.converters.assembly.trees.hdf5_groups import GroupScan
from epistore.converters.containers.arrays import hdf5
from epistore.schemas.source import Origin, ScanContext, Source

_JPEG_LENGTHS = "compress_len"  # which the bytes themselves give


def detect(path: Path) -> bool:
    names = set(hdf5.top_level(path, "observations"))
    is_flat_log = bool(names & {"terminals", "timeouts", "done", "dones"})
    return (
        "action" in names and not is_flat_log and bool(names & {"observations/qpos", "observations/images"})
    )


def scan(path: Path, context: ScanContext) -> Source:
    file, given = hdf5.LazyFile(path), context.recipe.mapping

    def names(paths: list[str]) -> dict[str, str | None]:
        usual = {p: re.sub(r"^obs/images/", "obs/", name) for p, name in store_names(paths, given).items()}
        return {p: None if p == _JPEG_LENGTHS else name for p, name in usual.items()}

    with contextlib.closing(file), hdf5.translated_errors():
        groups = GroupScan(str(path), file, context.recipe, names)
        groups.add(path.stem, ".")
        return groups.source(Origin(str(path), "aloha", metadata=hdf5.attributes(file.root)))
