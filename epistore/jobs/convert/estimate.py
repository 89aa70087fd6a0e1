"""The size of a store, measured or estimated from its plan."""

import contextlib
import json
import os
import shutil
from pathlib import Path

import numpy as np

from epistore.jobs.convert.commit import stored_fields
from epistore.jobs.convert.plan import Plan
from epistore.prep.windows import window_counts
from epistore.schemas.errors import DataError, EpistoreError
from epistore.schemas.wording import byte_size
from epistore.store.arrays.spec import ArraySpec
from epistore.store.codecs import coders
from epistore.store.paths import REMOTE_WORK, parents, under
from epistore.store.reader import Store
from epistore.store.remote.location import Location, Remote

_SAMPLES = 16
_FIXED_FILES = 36  # the episode table, statistics, integrity table and their groups
_NODE_BYTES = 450


def measure(path: Path) -> tuple[int, int]:
    """Bytes and files under a path."""
    if not path.is_dir():
        return path.stat().st_size, 1
    sizes = [Path(folder, name).stat().st_size for folder, _, names in os.walk(path) for name in names]
    return sum(sizes), len(sizes)


def store_sizes(store: Store) -> tuple[int, int, dict[str, int]]:
    """Bytes, files, and bytes by field. Of a remote store that cannot be listed, only the chunks count."""
    if isinstance(store.path, Remote):
        chunks = {name: store.tree.describe(under("data", name))[1] for name in store.manifest.encodings}
        sizes = {name: int(chunks[name][..., 0].sum()) if name in chunks else 0 for name in store.fields}
        with contextlib.suppress(OSError, EpistoreError):
            objects = store.path.listing().items()
            if own := [size for name, (size, _) in objects if not name.startswith(REMOTE_WORK)]:
                return sum(own), len(own), sizes
        return int(store.tree.integrity[:, 0].sum()), len(store.tree.integrity), sizes
    folders = {
        name: [store.path / under(group, name) for group in ("data", "final", "next")]
        for name in store.fields
    }
    return *measure(store.path), {
        name: sum(measure(f)[0] for f in own if f.exists()) for name, own in folders.items()
    }


def estimate(plan: Plan) -> tuple[int, int, dict[str, int]]:
    """Bytes, files, and bytes by field. Encoded rows are sampled; next observations count as equal."""
    source, episodes = plan.source, plan.source.episodes
    by_field = {}
    for name, spec in plan.data.items():
        rows = spec.rows + (len(episodes) if name in plan.finals else 0)
        by_field[name] = round(rows * _row_bytes(plan, name, spec))
    paths = [spec.path for spec in plan.specs] + [under("next", f"{name}/counts") for name in plan.nexts]
    files = _FIXED_FILES + 2 * (len(plan.nexts) + len(episodes.splits)) + bool(episodes.splits)
    files += len({group for path in paths for group in parents(path)})
    files += sum(3 + 3 * spec.chunks if spec.is_blob else 1 + spec.chunks for spec in plan.specs)
    if "rtg" in stored_fields(plan) and "rtg" not in by_field:
        by_field["rtg"], files = 8 * episodes.steps, files + 2
    size = sum(by_field.values()) + sum(spec.rows * spec.row_bytes for spec in plan.episode_fields.values())
    if plan.recipe.windows:
        size += 32 * int(window_counts(episodes.lengths, plan.recipe.window_spec).sum())
    sampled = [len(json.dumps(source.attributes(episode))) for episode in _spread(len(episodes))]
    return size + round((np.mean(sampled) + 80) * len(episodes)) + _NODE_BYTES * files // 2, files, by_field


def disk_warning(plan: Plan, folder: Location) -> str | None:
    """Frames are sampled only if the store would not fit uncompressed."""
    if isinstance(folder, Remote):
        return None
    free = shutil.disk_usage(folder).free
    most = sum(task.size for task in plan.tasks) + 64 * plan.source.episodes.steps
    if most < free or (size := estimate(plan)[0]) < free:
        return None
    remedy = "Free some space, or store less with --resize, --images jpeg or --drop."
    return f"The store will take about {byte_size(size)}, but its disk has {byte_size(free)} free. {remedy}"


def _row_bytes(plan: Plan, name: str, spec: ArraySpec) -> float:
    if spec.encoding == "raw":
        return spec.row_bytes
    encode = coders.encoder(spec.encoding, spec.numpy_dtype, plan.jpeg(name))
    try:
        if spec.encoding == "zstd":
            spans = [(row, min(row + spec.page_rows, spec.rows)) for row in _spread(spec.rows)]
            pages = [np.ascontiguousarray(plan.source.read([name], *span)[name]) for span in spans]
            return sum(len(encode(page)) + 16 for page in pages) / sum(map(len, pages))
        if plan.keeps_jpeg(name):
            return (
                float(
                    np.mean([len(plan.source.read_jpeg(name, row, row + 1)[0]) for row in _spread(spec.rows)])
                )
                + 24
            )
        rows = [
            np.ascontiguousarray(plan.source.read([name], row, row + 1)[name]) for row in _spread(spec.rows)
        ]
    except DataError:
        if not plan.recipe.skip_bad:
            raise
        return spec.row_bytes
    return float(np.mean([len(encode(row[0])) for row in rows])) + (24 if spec.is_blob else 16)


def _spread(count: int) -> list[int]:
    return sorted(np.random.default_rng(0).choice(count, min(count, _SAMPLES), replace=False).tolist())
