"""robomimic's HDF5, with masks, `next_obs` and `env_args`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.containers.arrays.hdf5_writing import dtype_of, new_file, put_rows, set_attributes
from epistore.converters.exports import ExportContext, flat_name, recorded_fields, safe_path
from epistore.converters.formats import robomimic
from epistore.schemas.fields import Field, next_name
from epistore.schemas.source import Source
from epistore.schemas.wording import listing

_NAMES = {"action": "actions", "reward": "rewards", "done": "dones"}
_GYM_ENVIRONMENT = 2  # robomimic's type for one that it does not know itself


is_own = robomimic.detect


def write(source: Source, path: Path, job: ExportContext) -> None:
    episodes = source.episodes
    repeated: dict[str, None] = {}
    fields = job.rename(recorded_fields(source), _name)
    whole = job.rename(list(source.episode_fields.values()), _name)
    job.start(source, list(fields.values()))
    with new_file(path) as file:
        data = file.create_group("data")
        set_attributes(data, {"env_args": _env_args(job), **job.metadata, "total": episodes.steps})
        for number, length in enumerate(episodes.lengths.tolist()):
            demo = data.create_group(f"demo_{number}")
            set_attributes(demo, {**source.attributes(number), "num_samples": length})
            if task := episodes.tasks[number]:
                set_attributes(demo, {"lang": task})
            for name, field in whole.items():
                values = source.read_episode_field(field.name, np.array([number]))
                demo.create_dataset(name, data=values[0], dtype=dtype_of(field))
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
    start, stop = episodes.span(number)
    length = stop - start
    has_final = field.name in episodes.finals and episodes.finals[field.name][number]
    final = source.read_final(field.name, np.array([number])) if has_final else field.empty(0)
    tail = field.empty(0) if field.role == "observation" else final
    dataset = demo.create_dataset(name, (length + len(tail), *field.shape), dtype_of(field))
    put_rows(dataset, length, tail)
    shifted = None
    if field.role == "observation" and next_name(field.name) not in source.fields:
        shifted = demo.create_dataset(next_name(name), dataset.shape, dtype_of(field))
    for first, values in job.blocks(source, field, start, stop):
        put_rows(dataset, first, values)
        if shifted is not None:
            put_rows(shifted, max(0, first - 1), values if first else values[1:])
            last = final if has_final else values[-1:]  # the next block, if any, writes over it
            put_rows(shifted, first + len(values) - 1, last)
    return shifted is not None and not has_final


def _name(field: Field) -> str:
    return _NAMES.get(field.name) or safe_path(field.name)


def _env_args(job: ExportContext) -> str:
    if "env_args" not in job.metadata:
        job.notes.append("The source has no env_args, so they name no environment that robomimic could run.")
    return json.dumps({"env_name": "unknown", "type": _GYM_ENVIRONMENT, "env_kwargs": {}})
