"""ManiSkill: `traj_N` groups in HDF5, with a JSON file of the same name beside it."""

import contextlib
import re
from functools import partial
from pathlib import Path

from epistore.converters.assembly.keys.naming import store_names
from epistore.converters.assembly.trees.hdf5_groups import GroupScan, Listed, is_group_of_series
from epistore.converters.containers import json_text
from epistore.converters.containers.arrays import hdf5
from epistore.schemas.source import Origin, ScanContext, Source
from epistore.schemas.wording import natural_key

_TRAJECTORY = re.compile(r"traj_\d+")


def detect(path: Path) -> bool:
    first = next(filter(_TRAJECTORY.fullmatch, hdf5.top_level(path)), None)
    return first is not None and is_group_of_series(path, first)


def scan(path: Path, context: ScanContext) -> Source:
    file, beside = hdf5.LazyFile(path), path.with_suffix(".json")
    about = json_text.read_object(beside) if beside.exists() else {}
    listed = about.pop("episodes") if isinstance(about.get("episodes"), list) else []
    entries = {f"traj_{entry.get('episode_id')}": entry for entry in listed if isinstance(entry, dict)}
    with contextlib.closing(file), hdf5.translated_errors():
        namer = partial(store_names, given=context.recipe.mapping)
        groups = GroupScan(str(path), file, context, namer, flagged=True)
        members = sorted(hdf5.members(file.root.id), key=natural_key)
        names = filter(_TRAJECTORY.fullmatch, sorted({*members, *entries}, key=natural_key))
        groups.add([Listed(name, name, entries.get(name)) for name in names])
        groups.leave_out(name for name in members if not _TRAJECTORY.fullmatch(name))
        groups.account.companions.add(str(beside))
        return groups.source(Origin(str(path), "maniskill", metadata=about | file.attributes()))
