"""robomimic's HDF5, with masks, `next_obs` and `env_args`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from epistore.converters.containers import hdf5
from epistore.converters.containers.hdf5_writing import new_file
from epistore.converters.exports import ExportContext, flat_name, is_derived
from epistore.schemas.fields import Array, Field, next_name
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

_NAMES = {"action": "actions", "reward": "rewards", "done": "dones"}
_GYM_ENVIRONMENT = 2  # robomimic's type for one that it does not know itself


def is_own(path: Path) -> bool:
    return "data" in hdf5.top_level(path)


def write(source: Source, path: Path, job: ExportContext) -> None:
    episodes = source.episodes
    repeated: dict[str, None] = {}
    fields = job.rename([field for field in source.fields.values() if not is_derived(source, field)], _name)
    whole = job.rename(list(source.episode_fields.values()), _name)
    job.start(source, list(fields.values()))
    with new_file(path) as file:
        data = file.create_group("data")
        _set(data, {"env_args": _env_args(job), **job.metadata, "total": episodes.steps})
        for number, length in enumerate(episodes.lengths.tolist()):
            demo = data.create_group(f"demo_{number}")
            _set(demo, {**source.attributes(number), "num_samples": length})
            if task := episodes.tasks[number]:
                _set(demo, {"lang": task})
            for name, field in whole.items():
                values = source.read_episode_field(field.name, np.array([number]))
                demo.create_dataset(name, data=values[0], dtype=_dtype(field))
            for name, field in fields.items():
                if _write_steps(demo, name, source, field, number, job):
                    repeated[field.name] = None
        for name, members in episodes.splits.items():
            file[f"mask/{flat_name(name, '_')}"] = np.array([f"demo_{n}" for n in members.tolist()], "S24")
    if repeated:
        job.notes.append(
            f"The last next_obs repeats the last observation where none came after it: {listing(repeated)}."
        )


def _write_steps(demo: Any, name: str, source: Source, field: Field, number: int, job: ExportContext) -> bool:
    """Writes one field of one episode. Returns whether its `next_obs` had to repeat the last row."""
    episodes = source.episodes
    start, stop = int(episodes.starts[number]), int(episodes.ends[number])
    length = stop - start
    has_final = field.name in episodes.finals and episodes.finals[field.name][number]
    final = source.read_final(field.name, np.array([number])) if has_final else field.empty(0)
    tail = field.empty(0) if field.role == "observation" else final
    dataset = demo.create_dataset(name, (length + len(tail), *field.shape), _dtype(field))
    _put(dataset, length, tail)
    shifted = None
    if field.role == "observation" and next_name(field.name) not in source.fields:
        shifted = demo.create_dataset(next_name(name), dataset.shape, _dtype(field))
    for first, values in job.blocks(source, field, start, stop):
        _put(dataset, first, values)
        if shifted is not None:
            _put(shifted, max(0, first - 1), values if first else values[1:])
            last = final if has_final else values[-1:]  # the next block, if any, writes over it
            _put(shifted, first + len(values) - 1, last)
    return shifted is not None and not has_final


def _name(field: Field) -> str:
    return _NAMES.get(field.name) or "/".join(flat_name(level, "_") for level in field.name.split("/"))


def _dtype(field: Field) -> Any:
    return h5py.string_dtype() if field.kind == "text" else field.dtype


def _put(dataset: Any, first: int, values: Array) -> None:
    if values.size:
        dataset[first : first + len(values)] = values


def _env_args(job: ExportContext) -> str:
    if "env_args" not in job.metadata:
        job.notes.append("The source has no env_args, so they name no environment that robomimic could run.")
    return json.dumps({"env_name": "unknown", "type": _GYM_ENVIRONMENT, "env_kwargs": {}})


def _set(node: Any, attributes: Mapping[str, Any]) -> None:
    """What HDF5 has no type for is written as JSON."""
    for key, value in attributes.items():
        is_plain = isinstance(value, int | float) or (isinstance(value, str) and "\0" not in value)
        written = value if is_plain else json.dumps(value)
        if isinstance(written, str):
            written = written.encode("utf-8", "replace").decode()
        node.attrs[key or "_"] = written
