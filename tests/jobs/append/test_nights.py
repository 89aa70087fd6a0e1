"""A lab's nights: sources that grow in place, nights with nothing to add, and each kind of source."""

import os
from pathlib import Path

import h5py
import numpy as np
import obstore
import pytest

import epistore
from tests.jobs.append.test_append import append, assert_same_rows, convert, record
from tests.support.gamepads import random_controls, write_chunk
from tests.support.recordings import random_episodes, tree_of, write_robomimic
from tests.support.robots import write_lerobot
from tests.support.services import s3_server

pytestmark = pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
LENGTHS = (9, 20, 13, 7, 11, 8)


def robomimic(count):
    Path("in").mkdir(exist_ok=True)
    write_robomimic("in/a.hdf5", random_episodes(LENGTHS[:count], camera=True))


def lerobot_2(count):
    write_lerobot(Path("in"), random_episodes(LENGTHS[:count]), "v2.1", video=True)


def lerobot_3(count):
    write_lerobot(Path("in"), random_episodes(LENGTHS[:count]), video=True)


def episode_folders(count):
    for number, episode in enumerate(random_episodes(LENGTHS[:count])):
        if not (folder := Path(f"in/episode_{number}")).exists():
            folder.mkdir(parents=True)
            np.save(folder / "actions.npy", episode["action"])
            np.save(folder / "observations.npy", episode["obs/pos"])


def gamepad(count):
    for number, length in enumerate(LENGTHS[:count]):
        if not Path(f"in/v{number}").exists():
            write_chunk(
                Path("in"), f"v{number}", 0, random_controls(length, number), game=f"game {number % 4}"
            )


@pytest.mark.parametrize("write", [robomimic, lerobot_2, lerobot_3, episode_folders, gamepad])
def test_a_source_that_grows_gives_its_new_episodes(write):
    write(3)
    before = convert("in", val_ratio=0.34).split("valid")
    for count, added in ((5, 2), (6, 1), (6, 0)):
        write(count)
        assert append("in").added_episodes == added
    store = epistore.open("s.zarr")
    assert_same_rows(store, convert("in", "all.zarr"))
    assert [n for n in store.split("valid") if n < 3] == before.tolist()
    assert epistore.verify("s.zarr", "in", workers=1).findings == []


@pytest.mark.parametrize("options", [{"images": "jpeg"}, {"min_length": 10, "shift": "action=1"}])
def test_growth_among_other_files(options):
    robomimic(2)
    record("in/b.hdf5", 1, camera=True)
    with h5py.File("in/b.hdf5", "a") as file:
        for demo in file["data"].values():
            del demo["next_obs"]
    convert("in", **options)
    robomimic(5)
    append("in")
    assert len(epistore.open("s.zarr")) == len(convert("in", "all.zarr", **options))
    assert epistore.verify("s.zarr", "in", workers=1).findings == []


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("actions", "demo_1 differs in action at step 4"),
        ("obs/front", "obs/front at step 4"),
        (None, "gives demo_1"),
    ],
)
def test_growth_with_a_changed_episode_is_refused(cli, path, words):
    robomimic(3)
    convert("in")
    before = tree_of(Path("s.zarr"))
    robomimic(5)
    with h5py.File("in/a.hdf5", "a") as file:
        if path:
            file[f"data/demo_1/{path}"][4] = 0
        else:
            del file["data/demo_1"]
    assert words in " ".join(cli("append", "s.zarr", "in", "--workers", 1, status=1).err.split())
    assert tree_of(Path("s.zarr")) == before
    assert not Path(".s.zarr.partial").exists()


def test_a_growing_file_that_was_unreadable_for_a_night():
    convert(record("in/a.hdf5", 0))
    Path("in/a.hdf5").write_bytes(Path("in/a.hdf5").read_bytes()[:999])
    record("in/b.hdf5", 1)
    assert append("in", skip_bad=True).added_episodes == 3
    record("in/a.hdf5", 0, (9, 20, 13, 7))
    assert append("in").added_episodes == 1
    assert epistore.verify("s.zarr", "in", workers=1).findings == []


def test_findings_do_not_count_the_stored_episodes_twice():
    robomimic(3)
    convert("in")
    robomimic(5)
    assert [(own.kind, own.episode) for own in append("in").findings] == [("too_short", 3)]


def test_an_excluded_episode_does_not_come_back():
    robomimic(3)
    convert("in", exclude="2")
    robomimic(5)
    with pytest.raises(epistore.DataError, match="--exclude"):
        append("in")


def long_only(episode):
    return episode if len(episode["action"]) > 4 else None


@pytest.mark.parametrize("options", [{"min_length": 5}, {"shift": "action=4"}, {"transform": long_only}])
def test_a_night_that_the_filters_leave_empty(options):
    functions = {name: own for name, own in options.items() if callable(own)}
    convert(record("in/a.hdf5", 0), **options)
    before = tree_of(Path("s.zarr"))
    record("in/b.hdf5", 1, (3, 4))
    report = append("in", **functions)
    assert (report.up_to_date, report.added_episodes) == (True, 0)
    assert report.notes[0].startswith("Nothing is added")
    assert tree_of(Path("s.zarr")) == before
    assert not Path(".s.zarr.partial").exists()
    record("in/c.hdf5", 2)
    assert append("in", **functions).added_episodes == 3
    assert epistore.verify("s.zarr", "in", workers=1, **functions).findings == []


def test_a_prefix_in_object_storage(monkeypatch):
    with s3_server() as variables:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        bucket = obstore.store.S3Store("bucket", client_options={"allow_http": True})
        bucket.put("in/a.hdf5", Path(record("a.hdf5", 0)))
        convert("s3://bucket/in")
        bucket.put("in/b.hdf5", Path(record("b.hdf5", 1)))
        assert append("s3://bucket/in").added_episodes == 3
        assert append("s3://bucket/in").up_to_date
        assert epistore.verify("s.zarr", "s3://bucket/in", workers=1).findings == []
        bucket.put("in/b.hdf5", Path(record("b.hdf5", 2)))
        with pytest.raises(epistore.DataError, match="has changed"):
            append("s3://bucket/in")
