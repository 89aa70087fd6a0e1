"""D4RL's flat HDF5: one array for each field, over all steps."""

from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_writing import new_file, put_rows, set_attributes
from epistore.converters.exports import ExportContext
from epistore.converters.exports.rl.steps import Steps
from epistore.prep.observations import default_image_keys, default_obs_keys, find_field
from epistore.schemas.fields import Field, next_name, short_name
from epistore.schemas.source import Source
from epistore.schemas.wording import counted, listing

_ARRAYS = {"observations", "actions", "rewards", "terminals"}


def is_own(path: Path) -> bool:
    return _ARRAYS.issubset(hdf5.top_level(path))


def write(source: Source, path: Path, job: ExportContext) -> None:
    episodes, fields = source.episodes, source.fields
    keys = job.state_keys or default_obs_keys(fields) or default_image_keys(fields)[:1]
    steps = Steps(source, [find_field(fields, key) for key in keys], job)
    has_next = bool(steps.has_final.all())
    _report(source, steps, has_next, job)
    rewards = [steps.reward] if steps.reward else []
    following = steps.observed if has_next else []
    job.start(source, [*steps.observed, *following, steps.action, *rewards, *steps.infos.values()])
    with new_file(path) as file:
        set_attributes(file, job.metadata)
        _write_observations(file, source, steps, has_next, job)
        for name, field in {"actions": steps.action, **steps.infos}.items():
            steps.write(file, name, field, 0, episodes.steps)
        steps.write_rewards(file, 0, episodes.steps)
        terminals, timeouts = np.zeros((2, episodes.steps), bool)
        for start, stop in map(episodes.span, range(len(episodes))):
            terminals[start:stop], timeouts[start:stop] = steps.flags(start, stop)
        file["terminals"], file["timeouts"] = terminals, timeouts


def _write_observations(file: Any, source: Source, steps: Steps, has_next: bool, job: ExportContext) -> None:
    """One observation keeps its shape. Several are joined side by side, in a dtype that holds them all."""
    observed, rows = steps.observed, source.episodes.steps
    is_joined = len(observed) > 1 or not observed[0].shape
    shape = (rows, sum(field.width for field in observed)) if is_joined else (rows, *observed[0].shape)
    dtype = np.result_type(*(field.numpy_dtype for field in observed))
    current = file.create_dataset("observations", shape, dtype)
    following = file.create_dataset("next_observations", shape, dtype) if has_next else None
    column = 0
    for field in observed:
        columns = slice(column, column + field.width) if is_joined else slice(None)
        flat = field.replace(shape=(field.width,)) if is_joined else field
        _copy(current, columns, source, flat, job)
        if following is not None:
            _write_next(following, columns, source, steps, flat, job)
        column += field.width


def _write_next(
    dataset: Any, columns: slice, source: Source, steps: Steps, field: Field, job: ExportContext
) -> None:
    if next_name(field.name) in source.fields:
        _copy(dataset, columns, source, field.replace(name=next_name(field.name)), job)
        return
    _copy(dataset, columns, source, field, job, skip=1)
    for episode in np.flatnonzero(source.episodes.lengths).tolist():
        last = int(source.episodes.ends[episode]) - 1
        put_rows(dataset, last, steps.final(field, episode).reshape(1, *field.shape), columns)


def _copy(
    dataset: Any, columns: slice, source: Source, field: Field, job: ExportContext, skip: int = 0
) -> None:
    """All rows of a field but the first `skip`, in the shape that `field` gives them."""
    for first, values in job.blocks(source, field, skip, source.episodes.steps):
        put_rows(dataset, first, values.reshape(len(values), *field.shape).astype(dataset.dtype), columns)


def _report(source: Source, steps: Steps, has_next: bool, job: ExportContext) -> None:
    names = [field.name for field in steps.observed]
    job.renamed |= dict.fromkeys(names, "observations")
    if len(names) > 1:
        job.notes.append(f"observations joins, in this order: {', '.join(map(short_name, names))}.")
    recorded = [next_name(name) for name in names if next_name(name) in source.fields]
    if has_next:
        job.renamed |= dict.fromkeys(recorded, "next_observations")
    else:
        job.left_out += recorded
        lacking = counted(int((~steps.has_final).sum()), "episode")
        job.notes.append(f"There is no next_observations, for want of a final {listing(names)} in {lacking}.")
    for name in source.episodes.finals:
        is_written = has_next and name in names
        if not is_written and next_name(name) not in source.fields:
            job.left_out.append(f"final/{name}")
    if any(source.episodes.tasks):
        job.left_out.append("tasks")
    steps.report_names("terminals", "timeouts")
    if inside := len(steps.terminals) - int(steps.terminated.sum()):
        job.notes.append(
            f"terminals is set at {counted(inside, 'step')} inside episodes, where a reader will cut them."
        )
