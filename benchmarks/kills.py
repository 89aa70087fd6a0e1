"""SIGKILL during `convert`, an overwrite and `append`, with lossless cameras and with video.

Two workers are killed at KILLS random moments. Then one process is killed before every fifth change that it
makes to the disk, or with KILL_STRIDE=1 before every one.
"""

import os
import random
import subprocess
import sys
import time
from collections import Counter

import numpy as np

import epistore
from benchmarks.demos import write_demos
from tests.support.kills import Job, killer
from tests.support.recordings import smooth_frames

KILLS = int(os.environ.get("KILLS", "60"))
STRIDE = int(os.environ.get("KILL_STRIDE", "5"))
_RUN = """
import os, epistore
folder, verb, paths, options = {!r}
os.chdir(folder)
function = getattr(epistore, verb)
print(flush=True)
function(*paths, **options)
"""


def jobs(folder, demos, steps, side):
    folder.mkdir()
    frames = smooth_frames(np.random.default_rng(0), 999, side, side)
    cameras = {"front": frames, "wrist": frames[::-1]}
    new = write_demos(folder / "new.hdf5", demos, steps, cameras)
    older = write_demos(folder / "older.hdf5", max(2, demos // 4), steps + 1, cameras)
    for images in ("lossless", "video"):
        epistore.convert(older, old := folder / images / "old" / "s.zarr", images=images)
        yield Job(folder / images, "convert", new, None, {"images": images})
        yield Job(folder / f"{images}-overwrite", "convert", new, old, {"images": images, "overwrite": True})
        yield Job(folder / f"{images}-append", "append", new, old, {})


def run_for(job, folder, seconds=None):
    """Returns the seconds that it ran, or None if it was killed."""
    code = _RUN.format(job.call(folder, workers=2))
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        started = time.perf_counter()
        try:
            assert process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    return time.perf_counter() - started


def at_random_moments(job, kills, rng):
    taken = run_for(job, job.folder("timed"))
    while kills:
        folder = job.folder("killed")
        was_killed = run_for(job, folder, rng.uniform(0.2, 1.05) * taken) is None
        outcome = job.check(folder)
        if was_killed:
            kills -= 1
            yield outcome


def before_changes(job, run):
    for at in range(0, len(run(job.call(job.folder("counted"), workers=1))), STRIDE):
        run(job.call(folder := job.folder("killed"), workers=1), at)
        yield job.check(folder)


def told(job, when, outcomes):
    left, kept = zip(*outcomes, strict=True)
    states = ", ".join(f"{what} {count} times" for what, count in Counter(left).items())
    resumes = f"{np.count_nonzero(kept)} resumes kept tasks"
    return f"{job.home.name}: {len(left)} kills {when} left {states}; {resumes}"


def run(folder):
    rng, large = random.Random(0), list(jobs(folder / "large", 12, 180, 84))
    for job in large:
        yield told(job, "at random", at_random_moments(job, max(1, KILLS // len(large)), rng))
    with killer() as run_killed:
        for job in jobs(folder / "small", 3, 10, 32):
            yield told(job, "before a change", before_changes(job, run_killed))
    yield "no store had wrong data, no old store was lost, and every resume equalled the clean run"
