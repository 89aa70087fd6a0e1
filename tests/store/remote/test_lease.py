"""The lease on GCS, which conditions a write on an object's generation and not on its ETag."""

import json

import pytest

import epistore
from epistore.jobs.convert import builder
from epistore.store.remote import lease
from epistore.store.remote.location import Remote
from tests.support.recordings import random_episodes, write_robomimic
from tests.support.services import until

TARGET = Remote.of("gs://bucket/a.zarr")
LOCK = TARGET / ".partial/lock"


@pytest.fixture(autouse=True)
def _quick_beats(monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)


def test_it_is_renewed_and_keeps_others_out(gcs):
    with lease.leased(LOCK, TARGET) as check:
        until(lambda: gcs.objects[LOCK.key][1] > 3, 10)
        with pytest.raises(epistore.StoreError, match="another conversion"), lease.leased(LOCK, TARGET):
            pass
        with gcs.lock:  # as if a beat had arrived, but not its reply
            gcs.put(LOCK.key, gcs.objects[LOCK.key][0])
            _, generation = gcs.objects[LOCK.key]
        until(lambda: gcs.objects[LOCK.key][1] > generation, 10)
        check()
    assert not gcs.objects


@pytest.mark.parametrize("other_has_finished", [False, True])
def test_a_holder_learns_that_it_was_taken_over(gcs, other_has_finished):
    with lease.leased(LOCK, TARGET) as check:
        with gcs.lock:
            gcs.put(LOCK.key, b"another writer's")
            if other_has_finished:
                del gcs.objects[LOCK.key]
        with pytest.raises(epistore.StoreError, match="another conversion"):
            until(check, 10)
    assert (LOCK.key in gcs.objects) != other_has_finished


def test_resume_takes_over_from_a_killed_holder(cli, gcs, monkeypatch):
    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.1)
    write_robomimic("a.hdf5", random_episodes([9, 20], camera=True))
    words, original = ("convert", "a.hdf5", "-o", TARGET, "--workers=1"), builder.run_task

    def run_task(plan, task):
        if task.names == ("action",):
            raise KeyboardInterrupt
        return original(plan, task)

    with monkeypatch.context() as patch:
        patch.setattr(builder, "run_task", run_task)
        cli(*words, status=130)
    gcs.put(LOCK.key, json.dumps({"host": "one that died", "pid": 1}).encode())
    assert cli(*words, "--resume", "--json").json["resumed_tasks"] > 0
    assert epistore.verify(str(TARGET), "a.hdf5", workers=1).ok
    assert LOCK.key not in gcs.objects
