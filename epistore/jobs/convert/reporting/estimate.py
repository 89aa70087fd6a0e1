"""The size of a store, measured or estimated from its plan."""

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from epistore.jobs.convert.commit import stored_fields
from epistore.jobs.convert.plan import Plan, make_plan
from epistore.prep.sampling.windows import window_counts
from epistore.schemas.errors import DataError, EpistoreError
from epistore.schemas.wording import byte_size
from epistore.store.arrays.next_observations import counts_path
from epistore.store.codecs.registry import codec_of
from epistore.store.paths import REMOTE_WORK, parents, split_path, under
from epistore.store.reader import Store
from epistore.store.remote.location import Location, Remote

_SAMPLES = 16
_FIXED_FILES = 36  # the episode table, statistics, integrity table and their groups
_NODE_BYTES = 450  # about every second file is a node
_EPISODE_BYTES = 80  # an episode's row in the table


class Sizes(NamedTuple):
    bytes: int
    files: int
    by_field: dict[str, int]


def measure(path: Path) -> tuple[int, int]:
    """Bytes and files under a path."""
    if not path.is_dir():
        return path.stat().st_size, 1
    sizes = [Path(folder, name).stat().st_size for folder, _, names in os.walk(path) for name in names]
    return sum(sizes), len(sizes)


def store_sizes(store: Store) -> Sizes:
    """Of a remote store that cannot be listed, only the chunks count."""
    if isinstance(store.path, Remote):
        chunks = {name: store.tree.describe(under("data", name))[1] for name in store.manifest.encodings}
        sizes = {name: int(chunks[name][..., 0].sum()) if name in chunks else 0 for name in store.fields}
        with contextlib.suppress(OSError, EpistoreError):
            objects = store.path.listing().items()
            if own := [size for name, (size, _) in objects if not name.startswith(REMOTE_WORK)]:
                return Sizes(sum(own), len(own), sizes)
        return Sizes(int(store.tree.integrity[:, 0].sum()), len(store.tree.integrity), sizes)
    sizes = {}
    for name in store.fields:
        folders = [store.path / under(group, name) for group in ("data", "final", "next")]
        sizes[name] = sum(measure(folder)[0] for folder in folders if folder.exists())
    return Sizes(*measure(store.path), sizes)


def estimate(plan: Plan) -> Sizes:
    """Encoded rows are sampled, and next observations count as equal to the rows that follow."""
    source, episodes = plan.source, plan.source.episodes
    by_field, files = {name: _field_bytes(plan, name) for name in plan.data}, _file_count(plan)
    if "rtg" in stored_fields(plan) and "rtg" not in by_field:
        by_field["rtg"] = 8 * episodes.steps
        files += 2
    size = sum(by_field.values()) + sum(spec.rows * spec.row_bytes for spec in plan.episode_fields.values())
    if plan.recipe.windows:
        size += 32 * int(window_counts(episodes.lengths, plan.recipe.window_spec).sum())
    attributes = np.mean([len(json.dumps(source.attributes(episode))) for episode in _spread(len(episodes))])
    size += round((attributes + _EPISODE_BYTES) * len(episodes)) + _NODE_BYTES * files // 2
    return Sizes(size, files, by_field)


def size_with(plan: Plan, images: Literal["jpeg", "video"], sizes: Sizes) -> int | None:
    """What a store of `sizes` would take with another `--images`. None if a sample cannot be read."""
    recipe = replace(plan.recipe, images=images, quality=None, crf=None, keyframes=None)
    other, size = make_plan(plan.source, recipe, plan.root), sizes.bytes
    for name, spec in other.data.items():
        if spec.encoding != plan.data[name].encoding:
            try:
                size += _field_bytes(other, name) - sizes.by_field[name]
            except DataError:
                return None
    return size


def disk_warning(plan: Plan, folder: Location) -> str | None:
    """Frames are sampled only if the store would not fit uncompressed."""
    if isinstance(folder, Remote):
        return None
    free = shutil.disk_usage(folder).free
    most = sum(task.size for task in plan.tasks) + 64 * plan.source.episodes.steps
    if most < free or (sizes := estimate(plan)).bytes < free:
        return None
    cause = f"The store will take about {byte_size(sizes.bytes)}, but its disk has {byte_size(free)} free."
    return f"{cause} {_space_remedy(plan, sizes)}"


def _space_remedy(plan: Plan, sizes: Sizes) -> str:
    if plan.recipe.images == "video":
        return "Free some space, or store less with --resize, a higher --crf or --drop."
    if plan.earlier is None and plan.has_video_source and (size := size_with(plan, "video", sizes)):
        offer = f"--images video (about {byte_size(size)})"
        return f"Free some space, or store less with {offer}, --resize or --drop."
    return "Free some space, or store less with --resize, --images jpeg or --drop."


def _file_count(plan: Plan) -> int:
    small = [*map(counts_path, plan.nexts), *map(split_path, plan.source.episodes.splits)]
    groups = {group for path in (*small, *(spec.path for spec in plan.specs)) for group in parents(path)}
    arrays = sum(codec_of(spec).file_count(spec) for spec in plan.specs)
    return _FIXED_FILES + len(groups) + arrays + 2 * len(small)


def _field_bytes(plan: Plan, name: str) -> int:
    rows = plan.data[name].rows + (len(plan.source.episodes) if name in plan.finals else 0)
    return round(rows * _row_bytes(plan, name))


def _row_bytes(plan: Plan, name: str) -> float:
    spec = plan.data[name]
    try:
        return plan.codec(name).stored_row_bytes(spec, plan.source, name, _spread(spec.rows))
    except DataError:
        if not plan.recipe.skip_bad:
            raise
        return spec.row_bytes


def _spread(count: int) -> list[int]:
    return sorted(np.random.default_rng(0).choice(count, min(count, _SAMPLES), replace=False).tolist())
