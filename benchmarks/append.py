"""Adding 1% to a 10 GB camera store, against converting it. APPEND_GB sets another size."""

import os
import time

from benchmarks.demos import write_demos
from benchmarks.frames import frames_of, videos
from benchmarks.measure import Result, command
from epistore import open as open_store

STEPS, SIDE = 180, 84


def timed(*words):
    """Once, since a second round would need as much disk again."""
    os.sync()
    started = time.perf_counter()
    command(*words)
    return time.perf_counter() - started


def run(folder):
    found = list(videos().values())
    cameras = {"front": frames_of(found[0], SIDE), "wrist": frames_of(found[-1], SIDE)}
    demo_bytes = STEPS * len(cameras) * SIDE * SIDE * 3
    count = round(float(os.environ.get("APPEND_GB", "10")) * 1e9 / demo_bytes)
    added = max(1, round(count / 100))
    recordings, store = folder / "recordings", folder / "demos.zarr"
    recordings.mkdir()

    size = write_demos(recordings / "old.hdf5", count, STEPS, cameras).stat().st_size / 1e9
    converting = timed("convert", recordings, "-o", store, "--val-ratio", 0.1)
    write_demos(recordings / "today.hdf5", added, STEPS, cameras)
    appending = timed("append", store, recordings)
    assert len(open_store(store)) == count + added

    work = f"appending {added:,} demos against converting {count:,} ({size:.1f} GB)"
    figures = f"{appending:.1f} against {converting:.1f} s"
    yield Result(work, figures, appending / converting, 0.1, at_most=True)
