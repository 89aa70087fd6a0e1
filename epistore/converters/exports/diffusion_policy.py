"""Diffusion Policy's replay buffer: Zarr v2, since that project pins zarr 2.12."""

import shutil
import zipfile
from pathlib import Path

import numcodecs
import numpy as np
import zarr

from epistore.converters.exports import ExportContext, flat_name, recorded_fields
from epistore.converters.formats import diffusion_policy as replay_buffer
from epistore.schemas.fields import Field, short_name
from epistore.schemas.source import Source

_CHUNK_BYTES = 2_000_000  # what the project itself chooses

is_own = replay_buffer.detect


def write(source: Source, path: Path, job: ExportContext) -> None:
    folder = path.with_name("folder") if path.suffix.lower() == ".zip" else path
    episodes = source.episodes
    fields = recorded_fields(source)
    episode_fields = list(source.episode_fields.values())
    kept = [f for f in fields if f.kind != "text" and f.width and f.role != "next_observation"]
    whole = [f for f in episode_fields if f.kind != "text" and f.width and f.name != "episode_ends"]
    job.left_out += [field.name for field in fields + episode_fields if field not in kept + whole]
    job.leave_out_finals(source)
    if episodes.splits:
        job.left_out.append("splits")
    if any(episodes.tasks):
        job.left_out.append("tasks")
    root = zarr.create_group(str(folder), zarr_format=2)
    data, meta = root.create_group("data"), root.create_group("meta")
    # zarr 2 would read an absent chunk as zeros too, but could not tell it from a lost one.
    options = {
        "compressors": numcodecs.Blosc("lz4", 5, numcodecs.Blosc.NOSHUFFLE),
        "config": {"write_empty_chunks": True},
    }
    job.start(source, kept)
    for name, field in job.rename(kept, _name).items():
        rows = max(1, min(episodes.steps, _CHUNK_BYTES // field.row_bytes))
        shape = (episodes.steps, *field.shape)
        array = data.create_array(
            name, shape=shape, dtype=field.dtype, chunks=(rows, *field.shape), **options
        )
        for first, values in job.blocks(source, field, 0, episodes.steps, 8 * rows):
            array[first : first + len(values)] = values
    numbers = np.arange(len(episodes))
    arrays = {
        name: source.read_episode_field(f.name, numbers) for name, f in job.rename(whole, _name).items()
    }
    for name, values in (arrays | {"episode_ends": episodes.ends}).items():
        array = meta.create_array(
            name, shape=values.shape, dtype=values.dtype, chunks=values.shape, **options
        )
        array[:] = values
    if folder != path:
        with zipfile.ZipFile(path, "w") as archive:
            for file in sorted(file for file in folder.rglob("*") if file.is_file()):
                archive.write(file, file.relative_to(folder))
        shutil.rmtree(folder)


def _name(field: Field) -> str:
    return flat_name(short_name(field.name), "_")
