"""Large vectors are prepared in the cache folder, which must never change a value or fill the disk."""

import errno
import multiprocessing
import os
import pickle
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import zarr
from numpy.testing import assert_equal

import epistore
from epistore.batches import Transitions, Windows
from epistore.batches.vectors.gather import Joiner
from epistore.batches.vectors.vector import Vector
from tests.support.recordings import random_episodes

LENGTHS = [9, 178, 13]
OBS_BYTES, ACTION_BYTES = 200 * 5 * 4, 200 * 4 * 4
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every vector counts as large, and is prepared in several parts."""
    monkeypatch.setenv("EPISTORE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("epistore.batches.vectors.vector.PRIVATE_BYTES", 0)
    monkeypatch.setattr("epistore.batches.vectors.vector._PART_BYTES", 700)
    return tmp_path / "cache" / "epistore-vectors"


@pytest.fixture
def store(stored):
    return stored([e | {"next_obs/pos": e["obs/pos"] + 1} for e in random_episodes(LENGTHS)])


def sizes(folder):
    return sorted(path.stat().st_size for path in folder.glob("*.f32"))


def everything(data):
    return data.batch(range(len(data)))


def check(data):
    """Against the same dataset when it reads from the store alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Vector, "prepared", lambda *_: None)
        expected = everything(pickle.loads(pickle.dumps(data)))
    assert_equal(everything(data), expected)
    assert_equal(data[5], {key: values[5] for key, values in expected.items()})
    return data


def test_a_glance_writes_nothing_and_a_later_reader_only_copies(store, folder, monkeypatch):
    first = Windows(store, 4, 2, 2).batch([7])
    assert not folder.exists()
    check(Windows(store))
    assert sizes(folder) == [ACTION_BYTES, OBS_BYTES]
    monkeypatch.setattr(Joiner, "take", None)
    later = Windows(store.path, 4, 2, 2)
    later.batch([7])["obs"][:] = 0
    later[7]["action"][:] = 0
    assert_equal(later.batch([7]), first)


def test_other_scales_fields_and_rows_have_their_own_files(store, folder):
    data = check(Windows(store))
    data.normalizer = store.normalizer("zscore")
    check(data)
    for keys in (["pos", "grip"], ["grip", "pos"]):
        check(Windows(store, obs_keys=keys, normalize=None))
    check(Windows(store, obs_keys=["pos"], next_obs=True, goal_obs=True))
    check(Transitions(store, obs_keys=["pos"]))
    assert len(sizes(folder)) == 12


@pytest.mark.parametrize("change", ["overwrite", "append", "edit"])
def test_a_changed_store_is_prepared_again(stored, change):
    store = stored(random_episodes(LENGTHS))
    old = Windows(store, normalize=None)
    before = everything(old)
    if change == "edit":
        zarr.open_array(store.path / "data/action", mode="r+")[:] = 0.5
    elif change == "append":
        epistore.append(store.path, random_episodes(seed=1), workers=1)
        assert_equal(everything(Windows(store, normalize=None)), before)
    else:
        epistore.convert(random_episodes(LENGTHS, seed=1), store.path, overwrite=True, workers=1)
    if change == "edit":  # a reader that still maps the old files must not put their values in the cache
        everything(Windows(store, normalize=None))
    after = everything(check(Windows(store.path, normalize=None)))
    assert not np.array_equal(after["action"], before["action"])


def test_a_file_that_was_cut_short_is_written_again(store, folder):
    check(Windows(store))
    for path in folder.glob("*.f32"):
        os.truncate(path, 100)
    check(Windows(store))
    assert sizes(folder) == [ACTION_BYTES, OBS_BYTES]


def test_while_one_writes_others_read_the_store_and_a_kill_leaves_nothing(store, folder):
    here, there = FORK.Pipe()

    def stuck(*_):
        yield np.zeros((200, 5), np.float32)
        there.send("writing")
        signal.pause()

    def write():
        Vector._parts = stuck
        everything(Windows(store))

    (writer := FORK.Process(target=write)).start()
    try:
        assert here.poll(60)
        data = check(Windows(store))
        assert not sizes(folder)
    finally:
        writer.kill()
        writer.join()
    assert len(list(folder.glob(".*.partial"))) == 1
    for _ in range(3):
        check(data)
    assert sizes(folder) == [ACTION_BYTES, OBS_BYTES]
    assert not list(folder.glob(".*.partial"))


def test_racing_ranks_agree(store, folder):
    barrier = FORK.Barrier(3)

    def rank():
        data = Windows(store.path)
        barrier.wait(60)
        for _ in range(3):
            check(data)

    ranks = [FORK.Process(target=rank) for _ in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0, 0, 0]
    assert sizes(folder) == [ACTION_BYTES, OBS_BYTES]


def test_the_budget_holds_and_files_in_use_stay(store, folder, monkeypatch):
    monkeypatch.setenv("EPISTORE_CACHE_VECTOR_BYTES", str(OBS_BYTES + ACTION_BYTES))
    held = check(Windows(store))
    names = set(folder.glob("*.f32"))
    check(Windows(store, normalize="zscore"))
    assert set(folder.glob("*.f32")) == names
    del held
    check(Windows(store, normalize="zscore"))
    assert names.isdisjoint(folder.glob("*.f32"))
    assert sizes(folder) == [ACTION_BYTES, OBS_BYTES]


@pytest.mark.parametrize(
    "obstacle", ["off", "verify", "no home", "no folder", "nearly full", "fills up", "no locks"]
)
def test_without_a_cache_the_values_are_the_same(store, folder, monkeypatch, obstacle):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if obstacle == "off":
        monkeypatch.setenv("EPISTORE_CACHE_VECTOR_BYTES", "0")
    elif obstacle == "no home":
        monkeypatch.setenv("EPISTORE_CACHE_DIR", "~no-such-user/cache")
    elif obstacle == "no folder":  # which, unlike a read-only one, stops root too
        folder.parent.touch()
    elif obstacle == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=OBS_BYTES))
    elif obstacle == "fills up":
        monkeypatch.setattr(os, "fsync", fail)
    elif obstacle == "no locks":
        monkeypatch.setattr("fcntl.flock", fail)
    check(Windows(store.path, verify=obstacle == "verify"))
    assert {path.name for path in folder.glob("*")} <= {"lock"}
