"""A worker's memory in the conversion of 300,000 episodes, and of ten times as many."""

import contextlib
import subprocess
import sys
import time

import h5py
import numpy as np
import psutil

import epistore
from benchmarks.measure import Result

COUNTS = 300_000, 3_000_000
STEPS = 4  # few, so that the episodes take the memory and not their rows


def write_log(path, episodes):
    """A D4RL file."""
    rng, rows = np.random.default_rng(0), episodes * STEPS
    with h5py.File(path, "w") as file:
        file["observations"] = rng.standard_normal((rows, 3), np.float32)
        file["actions"] = rng.standard_normal((rows, 1), np.float32)
        file["rewards"] = rng.standard_normal(rows, np.float32)
        file["terminals"] = np.arange(rows) % STEPS == STEPS - 1
    return path


def private_megabytes(process):
    usage = process.memory_info()
    return (usage.rss - getattr(usage, "shared", 0)) / 1e6


def peaks(*words):
    """The most private memory of a command's own process, and of any of its workers."""
    driver, worker = 0, 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([sys.executable, "-m", "epistore", *map(str, words)], **quiet) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                driver = max(driver, private_megabytes(process))
                # Until a child has started its own program, it shows its parent's memory.
                started = [child for child in process.children() if "-c" in child.cmdline()]
                worker = max([worker, *map(private_megabytes, started)])
            time.sleep(0.02)
    assert process.returncode == 0, words
    assert worker, "no worker was started"
    return driver, worker


def run(folder):
    drivers, workers = [], []
    for count in COUNTS:
        log, store = write_log(folder / "log.hdf5", count), folder / f"{count}.zarr"
        started = time.perf_counter()
        driver, worker = peaks("convert", log, "-o", store, "--workers", 2, "--val-ratio", 0.1)
        yield f"{count:,} episodes: {time.perf_counter() - started:.0f} s, and {driver:,.0f} MB in the driver"
        assert len(epistore.open(store)) == count
        drivers.append(driver)
        workers.append(worker)
    figures = f"{workers[1]:.0f} against {workers[0]:.0f} MB"
    work = f"a worker's memory at {COUNTS[1]:,} episodes against {COUNTS[0]:,}"
    yield Result(work, figures, workers[1] / workers[0], 1.5, at_most=True)
    each = (drivers[1] - drivers[0]) * 1e6 / (COUNTS[1] - COUNTS[0])
    yield f"the driver's memory: {each:,.0f} bytes an episode"
