"""SIGKILL at random moments. Every other conversion overwrites an older store."""

import random
import shutil
import subprocess
import sys
import time
from collections import Counter

import numpy as np

import epistore
from benchmarks.demos import write_demos
from benchmarks.measure import command, seconds
from tests.support.recordings import tree_of

KILLS = 50


def run(folder):
    rng, frames = random.Random(0), np.random.default_rng(0).integers(0, 9, (999, 84, 84, 3), np.uint8)
    demos = write_demos(folder / "demos.hdf5", 20, cameras={"front": frames, "wrist": frames[::-1]})
    epistore.convert(write_demos(folder / "older.hdf5", 3), older := folder / "older.zarr")
    words = "convert", demos, "-o", (target := folder / "new.zarr")
    (taken,) = seconds(lambda: command(*words, "--overwrite"), rounds=2)
    clean, old, seen, resumed = tree_of(target), tree_of(older), Counter(), 0
    while seen.total() < KILLS:
        shutil.rmtree(target)
        if overwrites := seen.total() % 2 == 1:
            shutil.copytree(older, target)
        line = [sys.executable, "-m", "epistore", *map(str, words), *["--overwrite"] * overwrites]
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(0.3, 1.05) * taken)  # before that, it is only importing
            process.kill()
        try:
            assert epistore.verify(target).ok
            found = "the old store" if overwrites and tree_of(target) == old else "the new store"
            assert found == "the old store" or tree_of(target) == clean, "a store has wrong data"
        except epistore.StoreError:
            assert not overwrites, "the old store was lost"
            found = "no store"
        resumed += epistore.convert(demos, target, overwrite=overwrites, resume=True).resumed_tasks > 0
        assert tree_of(target) == clean, "a resumed store differs from the clean one"
        assert not target.with_name(".new.zarr.partial").exists()
        seen[found] += process.returncode != 0
    yield f"{KILLS} kills left " + ", ".join(f"{what} {count} times" for what, count in seen.items())
    yield f"every resume equalled the clean run, and {resumed} kept finished tasks"
