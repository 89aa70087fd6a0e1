"""SIGKILL at exact moments. `benchmarks/kills.py` tries many more."""

import pytest

import epistore
from tests.support.kills import Job, killer
from tests.support.recordings import random_episodes, write_robomimic


@pytest.fixture(scope="module")
def run_killed():
    with killer() as run:
        yield run


def moments(changes):
    """Amid a camera's chunk, between a chunk and its record, late in the commit, and in the clearing up."""
    in_camera = [
        at for at, change in enumerate(changes) if change.startswith("open") and "/obs/front/" in change
    ]
    records = [
        at for at, change in enumerate(changes) if change.startswith("open") and change.endswith("/done")
    ]
    clearing = [
        at for at, change in enumerate(changes) if change.startswith("os.remove") and change.endswith("/done")
    ]
    renames = [at for at, change in enumerate(changes) if change.startswith("os.rename")]
    return [in_camera[1], records[2], renames[-2], clearing[-1]]


@pytest.mark.parametrize("verb", ["convert", "append"])
def test_a_kill_leaves_video_whole_or_absent_and_resumes(verb, run_killed, tmp_path):
    new = write_robomimic(tmp_path / "new.hdf5", random_episodes(camera=True))
    job = Job(tmp_path / "jobs", verb, new, None, {"images": "video"})
    if verb == "append":
        older = write_robomimic(tmp_path / "older.hdf5", random_episodes(seed=1, camera=True))
        epistore.convert(older, old := job.home / "old/s.zarr", images="video", workers=1)
        job = Job(job.home, verb, new, old, {})
    found = []
    for at in moments(run_killed(job.call(job.folder("counted"), workers=1))):
        run_killed(job.call(folder := job.folder(at), workers=1), at)
        found.append(job.check(folder))
    before = "the old store" if verb == "append" else "no store"
    assert found == [(before, 0), (before, 2), (before, 6), ("the new store", 0)]
