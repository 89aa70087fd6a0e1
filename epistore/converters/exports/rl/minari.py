"""A Minari dataset: `data/main_data.hdf5` with a group for each episode, and `data/metadata.json`."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from epistore.converters.containers.arrays.hdf5_writing import new_file, set_attributes
from epistore.converters.exports import ExportContext, safe_path
from epistore.converters.exports.rl import spaces
from epistore.converters.exports.rl.steps import Steps
from epistore.prep.observations import default_image_keys, default_obs_keys, find_field
from epistore.schemas.errors import UsageError
from epistore.schemas.fields import Field, next_name, short_name
from epistore.schemas.source import Source
from epistore.schemas.wording import counted

_MAIN, _METADATA = "data/main_data.hdf5", "data/metadata.json"
_VERSION = "0.5.4"


def is_own(path: Path) -> bool:
    return (path / _MAIN).is_file() and (path / _METADATA).is_file()


def write(source: Source, path: Path, job: ExportContext) -> None:
    observed = _observed(source, job)
    steps = Steps(source, observed, job)
    paths = job.rename(observed, _nested_path if len(observed) > 1 else lambda _: "observations")
    # Minari needs an observation after every step, so a last step without one stays only if it terminates.
    is_cut = ~steps.has_final & ~steps.terminated & (source.episodes.lengths > 0)
    lengths = source.episodes.lengths - is_cut
    kept = np.flatnonzero(lengths)
    if not len(kept):
        remedy = "Use --to d4rl, which needs no observation after a step."
        raise UsageError("no step is followed by an observation.", remedy, file=source.label)
    job.episodes_left_out, job.steps_left_out = len(lengths) - len(kept), int(is_cut.sum())
    _report(source, steps, job)

    action_space = spaces.of_action(source, job.metadata.get("action_space"))
    action = steps.action.replace(shape=()) if action_space["type"] == "Discrete" else steps.action
    rewards = [steps.reward] if steps.reward else []
    job.start(source, [*observed, action, *rewards, *steps.infos.values()])
    (path / "data").mkdir(parents=True)
    with new_file(path / _MAIN) as file:
        for number, episode in enumerate(kept.tolist()):
            group = file.create_group(f"episode_{number}")
            attributes = source.attributes(episode) | {"id": number, "total_steps": int(lengths[episode])}
            if task := source.episodes.tasks[episode]:
                attributes["task"] = task
            set_attributes(group, attributes)
            start = int(source.episodes.starts[episode])
            stop = start + int(lengths[episode])
            steps.write(group, "actions", action, start, stop)
            steps.write_rewards(group, start, stop)
            group["terminations"], group["truncations"] = steps.flags(start, stop)
            _write_observed(group, source, steps, paths, episode)

    metadata = {
        **job.metadata,
        "dataset_id": _dataset_id(path.name),
        "minari_version": _VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(kept),
        "total_steps": int(lengths.sum()),
        "dataset_size": round((path / _MAIN).stat().st_size / 1e6, 1),
        "observation_space": json.dumps(spaces.of_paths(paths)["subspaces"]["observations"]),
        "action_space": json.dumps(action_space),
    }
    (path / _METADATA).write_text(json.dumps(metadata), encoding="utf-8")


def _write_observed(group: Any, source: Source, steps: Steps, paths: dict[str, Field], episode: int) -> None:
    """The observations, which have one row more than the actions, and the infos."""
    start, end = source.episodes.span(episode)
    has_final, terminated = steps.has_final[episode], steps.terminated[episode]
    for path, field in paths.items():
        tail = None
        if has_final:
            tail = steps.final(field, episode)
        elif terminated:
            tail = source.read([field.name], end - 1, end)[field.name]
        steps.write(group, path, field, start, end, tail)
    for path, field in steps.infos.items():
        tail = steps.final(field, episode) if has_final or terminated else None
        steps.write(group, path, field, start, end, tail)


def _observed(source: Source, job: ExportContext) -> list[Field]:
    """The cameras, with the fields of `--obs-keys` or else every numeric observation."""
    fields = source.fields
    keys = job.state_keys
    if not keys:
        numeric = [name for name, f in fields.items() if f.role == "observation" and f.kind == "array"]
        keys = tuple(map(short_name, numeric)) or default_obs_keys(fields)
    return [find_field(fields, key) for key in (*keys, *default_image_keys(fields))]


def _nested_path(field: Field) -> str:
    return f"observations/{safe_path(short_name(field.name))}"


def _dataset_id(folder: str) -> str:
    """Minari's ids are words that end in a version."""
    name = re.sub(r"[^-\w]", "_", folder)
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"


def _report(source: Source, steps: Steps, job: ExportContext) -> None:
    steps.report_names("terminations", "truncations")
    if any(next_name(field.name) in source.fields for field in steps.observed):
        job.notes.append("Of the next observations, Minari holds only each episode's last.")
    if repeated := int((steps.terminated & ~steps.has_final).sum()):
        job.notes.append(
            f"The last observation repeats in {counted(repeated, 'terminated episode')} with no final one."
        )
    if job.steps_left_out:
        job.notes.append(
            f"The last action and reward of {counted(job.steps_left_out, 'episode')} are left out: "
            "no observation follows them, and they do not terminate."
        )
    if job.episodes_left_out:
        job.notes.append(
            f"Left out for having no step to write: {counted(job.episodes_left_out, 'episode')}."
        )
