import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import epistore
from epistore.jobs.convert import builder
from epistore.store.arrays.spec import CHUNK_BYTES as REAL_CHUNK_BYTES
from tests.support.recordings import random_episodes, tree_of, write_robomimic

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 4000)


def record(path, seed, lengths=(9, 20, 13), camera=False, **extra):
    Path(path).parent.mkdir(exist_ok=True)
    episodes = random_episodes(lengths, seed, camera)
    for episode in episodes:
        for name in ["pos", *["cam"] * ("obs/cam" in episode)]:
            episode[f"next_obs/{name}"] = np.roll(episode[f"obs/{name}"], -1, 0)
            episode[f"next_obs/{name}"][1] = episode[f"obs/{name}"][0]  # which is not the following row
    write_robomimic(path, episodes, **extra)
    return path


def convert(sources, path="s.zarr", **options):
    epistore.convert(sources, path, workers=1, **options)
    return epistore.open(path)


def append(sources, **options):
    return epistore.append("s.zarr", sources, workers=1, **options)


def assert_same_rows(store, expected):
    assert (store.fields, store.episodes.names) == (expected.fields, expected.episodes.names)
    for name in expected.fields:
        np.testing.assert_array_equal(store.read(name)[name], expected.read(name)[name], name, strict=True)
    np.testing.assert_array_equal(store.windows, expected.windows)


@pytest.mark.parametrize(
    "options", [{}, {"compress": True}, {"images": "jpeg"}, {"images": "raw", "gamma": 0.9}]
)
def test_it_equals_converting_all_at_once(options):
    files = [record(f"{n}.hdf5", n, lengths, True) for n, lengths in enumerate([(40, 31, 9), (3,), (25, 60)])]
    convert(files[0], **options)
    append(files[1])
    report = append(files)
    assert (report.added_episodes, report.added_steps, report.already_there) == (2, 85, files[:2])
    store, expected = epistore.open("s.zarr"), convert(files, "all.zarr", **options)
    assert_same_rows(store, expected)
    np.testing.assert_allclose(store.stats()["action"].mean, expected.stats()["action"].mean)
    np.testing.assert_array_equal(
        zarr.open_group("s.zarr")["data/action"][:], expected.read("action")["action"]
    )
    assert epistore.verify("s.zarr", files[::-1], workers=1).findings == []


@pytest.mark.parametrize("has_links", [True, False])
def test_finished_chunks_are_reused(monkeypatch, has_links):
    convert(record("a.hdf5", 0, (200,), True))
    Path("s.zarr/README").write_text("mine")
    (chunk,) = Path("s.zarr/data/obs/pos").glob("c.0.*")
    inode = chunk.stat().st_ino

    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    assert append(record("b.hdf5", 1, (5,), True)).reused_bytes
    assert (chunk.stat().st_ino == inode) == has_links
    assert Path("s.zarr/README").read_text() == "mine"
    assert epistore.verify("s.zarr", workers=1).ok


def test_splits_stay_and_new_ones_do_not_depend_on_the_batches():
    files = [record(f"{n}.hdf5", n, (3,) * 40) for n in range(3)]
    before = convert(files[0], val_ratio=0.25).split("valid")
    shutil.copytree("s.zarr", "other.zarr")
    append(files[1])
    append(files[2])
    epistore.append("other.zarr", files, workers=1)
    splits = epistore.open("s.zarr").splits
    np.testing.assert_equal(splits, epistore.open("other.zarr").splits)
    np.testing.assert_array_equal(splits["valid"][splits["valid"] < 40], before)
    assert sorted([*splits["train"], *splits["valid"]]) == list(range(120))
    assert 20 < len(splits["valid"]) < 40
    assert epistore.verify("s.zarr", files, workers=1).findings == []


def test_masks_are_kept_and_give_the_ratio():
    convert(record("a.hdf5", 0, (3, 3), masks={"train": [0], "valid": [1]}))
    append([record("b.hdf5", 1, (3, 3), masks={"train": [1], "valid": [0]}), record("c.hdf5", 2, (3,) * 40)])
    splits = epistore.open("s.zarr").splits
    assert (splits["train"][:2].tolist(), splits["valid"][:2].tolist()) == ([0, 3], [1, 2])
    assert len(splits["train"]) + len(splits["valid"]) == 44
    assert 12 < len(splits["valid"]) < 32


def test_rules_apply_to_new_sources_and_lists_of_episodes_do_not():
    files = [record("a.hdf5", 0), record("b.hdf5", 1, (12, 4, 30))]
    convert(files[0], episodes="1", min_length=5)
    assert "--episodes" in " ".join(append(files).notes)
    assert epistore.open("s.zarr").episodes.lengths.tolist() == [20, 12, 30]
    assert epistore.verify("s.zarr", files, workers=1).findings == []


@pytest.mark.parametrize("hashed_bytes", [0, 1 << 30])
def test_every_night_the_same_folder_or_its_copy(cli, monkeypatch, hashed_bytes):
    monkeypatch.setattr("epistore.jobs.convert.reuse.identity._HASHED_BYTES", hashed_bytes)
    record("in/a.hdf5", 0)
    convert("in")
    Path("in/notes.json").write_text('{"by": "me"}')
    assert "is up to date" in cli("append", "s.zarr", "in").out
    record("in/b.hdf5", 1)  # of the same size
    assert "Added 3 episodes (42 steps)" in cli("append", "s.zarr", "in").out
    shutil.copytree("in", "copy", copy_function=shutil.copy)
    assert append("copy").up_to_date
    shutil.rmtree("in")
    assert append("copy").up_to_date
    assert epistore.verify("s.zarr", "copy", workers=1).findings == []


def test_a_changed_source_is_refused_wherever_it_is(cli):
    convert(record("a.hdf5", 0))
    before = tree_of(Path("s.zarr"))
    record("a.hdf5", 1, (9, 20, 13, 7))
    assert "a.hdf5 has changed" in cli("append", "s.zarr", "a.hdf5", status=1).err
    record("moved/a.hdf5", 0, (9, 20, 13, 7))
    assert "already" in cli("append", "s.zarr", "moved", status=1).err
    assert "the store's fields" in cli("append", "s.zarr", record("b.hdf5", 1, camera=True), status=1).err
    assert tree_of(Path("s.zarr")) == before
    assert not Path(".s.zarr.partial").exists()


def test_a_skipped_file_is_taken_once_it_is_mended():
    convert(record("in/a.hdf5", 0))
    record("in/b.hdf5", 1)
    Path("in/c.hdf5").write_bytes(Path("in/b.hdf5").read_bytes()[:999])
    assert len(append("in", skip_bad=True).skipped) == 1
    assert "it was skipped" in append("in").findings[0].message
    record("in/c.hdf5", 2)
    assert append("in").added_episodes == 3
    assert epistore.verify("s.zarr", "in", workers=1).findings == []


def test_statistics_that_are_kept_are_named_and_stay_sound():
    mean = convert(record("a.hdf5", 0), val_ratio=0.3).stats()["action"].mean
    epistore.fit_norm("s.zarr", save="mine", horizon=4, workers=1)
    assert append(record("b.hdf5", 1), keep_stats=True).earlier_stats == ["default", "mine"]
    np.testing.assert_array_equal(epistore.open("s.zarr").stats()["action"].mean, mean)
    assert epistore.verify("s.zarr", workers=1).findings == []
    assert append(record("c.hdf5", 2)).earlier_stats == ["mine"]
    assert (epistore.open("s.zarr").stats()["action"].mean != mean).all()


def test_a_wider_dtype_widens_the_store():
    first, second = [{"action": np.full((900, 2), 0.1, dtype)} for dtype in ("f4", "f8")]
    convert([first])
    append([second])
    expected = np.concatenate([first["action"], second["action"]])
    np.testing.assert_array_equal(epistore.open("s.zarr").read("action")["action"], expected, strict=True)
    assert epistore.verify("s.zarr", [first, second], workers=1).findings == []


def test_an_open_reader_keeps_its_view(monkeypatch):
    monkeypatch.setattr("epistore.store.writing.retired.KEPT_APPENDS", 2)
    store, expected = convert(record("a.hdf5", 0, camera=True)), convert("a.hdf5", "same.zarr")
    for seed in (1, 2):
        append(record(f"{seed}.hdf5", seed, camera=True))
    for reader in (store, pickle.loads(pickle.dumps(store))):
        assert_same_rows(reader, expected)
        np.testing.assert_array_equal(reader.stats()["action"].mean, expected.stats()["action"].mean)
    append(record("3.hdf5", 3, camera=True))
    with pytest.raises(epistore.StoreError, match="Open it again"):
        store.read("action")


def test_a_stopped_append_leaves_the_store_and_resumes(cli, monkeypatch):
    convert(record("a.hdf5", 0, camera=True))
    before, original, ran = tree_of(Path("s.zarr")), builder.run_task, []
    words = "append", "s.zarr", record("b.hdf5", 1, camera=True), "--workers", 1

    def run_task(plan, task):
        ran.append(task)
        if len(ran) == 4:
            raise KeyboardInterrupt
        return original(plan, task)

    monkeypatch.setattr(builder, "run_task", run_task)
    assert "--resume" in cli(*words, status=130).err
    assert tree_of(Path("s.zarr")) == before
    assert cli(*words, "--resume", "--json").json["resumed_tasks"] == 3
    assert epistore.verify("s.zarr", ["a.hdf5", "b.hdf5"], workers=1).findings == []


KILLED = """
import os, signal, epistore
from epistore.store.writing.staging import Staging
publish = Staging.publish
def die(stage):
    if {after_the_swap}:
        publish(stage)
    os.kill(os.getpid(), signal.SIGKILL)
Staging.publish = die
epistore.append("s.zarr", "b.hdf5", workers=1)
"""


@pytest.mark.parametrize("after_the_swap", [False, True])
def test_a_killed_append_is_whole_or_absent(monkeypatch, after_the_swap):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", REAL_CHUNK_BYTES)
    files = [record("a.hdf5", 0, camera=True), record("b.hdf5", 1, camera=True)]
    convert(files[0])
    killed = subprocess.run([sys.executable, "-c", KILLED.format(after_the_swap=after_the_swap)], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert epistore.verify("s.zarr", files[: 1 + after_the_swap], workers=1).findings == []
    report = append(files, resume=True)
    assert (report.up_to_date, report.resumed_tasks > 0) == (after_the_swap, not after_the_swap)
    assert epistore.verify("s.zarr", files, workers=1).findings == []
    assert not Path(".s.zarr.partial").exists()


def test_edits_apply_to_new_sources():
    files = [record("a.hdf5", 0), record("b.hdf5", 1)]
    edits = {"shift": "action=1", "resample": 10, "fps": 20, "task": "Lift"}
    convert(files[0], **edits)
    append(files[1])
    store = epistore.open("s.zarr")
    assert_same_rows(store, convert(files, "all.zarr", **edits))
    assert list(store.episodes.tasks) == ["Lift"] * 6
    assert epistore.verify("s.zarr", files, workers=1).findings == []


def test_a_night_with_only_a_bad_file(cli):
    convert(record("in/a.hdf5", 0))
    Path("in/b.hdf5").write_bytes(Path("in/a.hdf5").read_bytes()[:999])
    assert "truncated" in cli("append", "s.zarr", "in", status=1).err
    report = append("in", skip_bad=True)
    assert (report.up_to_date, [own.file for own in report.skipped]) == (True, ["in/b.hdf5"])


def doubled(episode):
    return {**episode, "action": episode["action"] * 2}


def test_a_transform_is_asked_for_and_applied():
    convert(record("in/a.hdf5", 0), transform=doubled)
    record("in/b.hdf5", 1)
    with pytest.raises(epistore.UsageError, match="transform=function"):
        append("in")
    assert append("in", transform=doubled).added_episodes == 3
    assert append("in", transform=doubled).up_to_date
    assert_same_rows(epistore.open("s.zarr"), convert("in", "all.zarr", transform=doubled))
    assert epistore.verify("s.zarr", "in", transform=doubled, workers=1).findings == []


def test_convert_points_to_append_and_knows_that_the_store_grew(cli):
    convert(record("a.hdf5", 0))
    assert "epistore append" in cli("convert", "a.hdf5", record("b.hdf5", 1), "-o", "s.zarr", status=2).err
    cli("append", "s.zarr", "a.hdf5", "b.hdf5")
    assert "appended to" in cli("convert", "a.hdf5", "-o", "s.zarr", status=2).err


def test_object_storage_is_refused_with_the_remedy(cli):
    assert "Copy the store to a disk" in cli("append", "s3://bucket/s.zarr", "a.hdf5", status=2).err


def halves(episode):
    return [{name: episode[name][part] for name in episode} for part in (slice(2), slice(2, None))]


def test_the_pieces_of_an_episode_stay_in_one_split():
    convert(record("in/a.hdf5", 0, (4,) * 7), val_ratio=0.5, transform=halves)
    record("in/b.hdf5", 1, (4,) * 17)
    assert append("in", transform=halves).added_episodes == 34
    is_valid = np.isin(np.arange(48), epistore.open("s.zarr").split("valid"))
    np.testing.assert_array_equal(is_valid[::2], is_valid[1::2])
    assert 0 < is_valid[14:].mean() < 1
    assert epistore.verify("s.zarr", "in", workers=1, transform=halves).findings == []
