"""The rates from which docs/performance.md works out 100 TB on 100 nodes."""

import os
import time
from functools import partial
from unittest import mock

import numpy as np

import epistore
from benchmarks.demos import write_demos
from benchmarks.measure import peak_memory, seconds
from epistore.datasets import WindowDataset
from epistore.jobs.executors import make_executor
from epistore.jobs.executors.parts import map_parts
from epistore.jobs.inputs.opening import find_sources, open_sources
from epistore.jobs.stats.fitting import fit_blocks
from epistore.schemas.progress import Progress
from epistore.store.remote import location
from epistore.store.remote.batches import BATCH_SECONDS
from tests.support.services import s3_server


def nothing(*_):
    return None


def read_batches(data):
    for seed in range(50):
        data.batch(np.random.default_rng(seed).integers(0, len(data), 256))


def run(folder):
    found = find_sources(write_demos(folder / "tasks.hdf5", 3000, 8), None, {})
    tasks = [
        (range(first, first + 20), None) for first in range(0, 2000, 2)
    ]  # as many as a camera's task has
    with open_sources(found, 1, Progress()) as opened, make_executor("ray", None, None) as ray:
        (taken,) = seconds(lambda: map_parts(ray, nothing, None, opened.source, tasks, folder), rounds=1)
    yield f"Ray, through one driver: {len(tasks) / taken:,.0f} tasks/s that are sent 20 demos and do nothing"

    block, started = np.random.default_rng(0).standard_normal((75_000, 14), np.float32), time.perf_counter()
    fit_blocks((("a", block + n) for n in range(100)), {"a": 14}, 7_500_000, 1, folder)
    rate = 100 * block.nbytes / 1e6 / (time.perf_counter() - started)
    yield f"statistics of one field on one core: {rate:,.0f} MB/s"

    counts = 3000, 30_000
    small, large = (
        peak_memory(
            "convert", write_demos(folder / "a.hdf5", n, 8), "-o", folder / f"{n}.zarr", "--workers", 1
        )
        for n in counts
    )
    yield f"the driver's memory: {(large - small) * 1e6 / (counts[1] - counts[0]):,.0f} bytes an episode"

    frames, requests = np.random.default_rng(0).integers(0, 9, (999, 84, 84, 3), np.uint8), []
    with (
        s3_server() as variables,
        mock.patch.dict(os.environ, variables),
        mock.patch.object(location, "request", wraps=location.request) as spy,
    ):
        for demos in (17, 170):
            source = write_demos(folder / "b.hdf5", demos, cameras={"front": frames})
            spy.reset_mock()
            total = epistore.convert(source, f"s3://bucket/{demos}", workers=1).total_tasks
            keys = [call.args[2] for call in spy.call_args_list if "lock" not in call.args[2]]
            batches = sum("/done/" in key for key in keys)
            requests.append((len(keys) - batches, total))
    (few, first), (many, second) = requests
    each = (many - few) / (second - first)
    yield f"object storage: {few} requests for a small store, and {each:.1f} for each further task"
    yield f"the journal of {second} tasks: {batches} requests, and at most one in {BATCH_SECONDS:g} s"

    pressed = np.random.default_rng(0).random((2000, 50, 25)).repeat(10, 1) > 0.9
    for compress in (False, True):
        report = epistore.convert(
            ({"action": own.astype("f4")} for own in pressed),
            folder / "c.zarr",
            compress=compress,
            overwrite=True,
        )
        with mock.patch.dict(os.environ, EPISTORE_CACHE_DIR=str(folder / "cache")):
            (taken,) = seconds(partial(read_batches, WindowDataset(folder / "c.zarr", obs_keys=[])))
        figures = f"{report.bytes / 1e6:.1f} MB, {50 * 256 / taken:,.0f} items/s"
        yield f"a million steps of 25 buttons, compress={compress}: {figures}"
