"""HDF5 files whose rows are absent, damaged, or lie in other files."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic

ROWS = np.random.default_rng(0).normal(size=(100, 3))


def absent(*sources, **options):
    findings = epistore.inspect(sources, workers=1, **options).findings
    return [(f.episode, f.field, f.step) for f in findings if f.kind == "absent_chunks"]


def write_preallocated(path, filled, **storage):
    with h5py.File(path, "w") as file:
        for number, rows in enumerate(filled):
            file[f"data/demo_{number}/actions"] = ROWS
            state = file.create_dataset(f"data/demo_{number}/obs/state", (100, 3), "f8", **storage)
            if rows:
                state[:rows] = ROWS[:rows]
    return path


@pytest.mark.parametrize("storage", [{"chunks": (10, 3)}, {"chunks": (15, 2), "compression": "gzip"}])
def test_unwritten_rows_are_found_at_their_episode_and_step(storage, cli):
    whole = write_preallocated("a.hdf5", [100, 100], **storage)
    short = write_preallocated("b.hdf5", [100, 30], **storage)
    assert absent(whole) == []
    assert absent(whole, short) == [(3, "obs/state", 30)]
    assert absent(whole, short, episodes="0-2") == absent(short, drop="obs/state") == []
    assert "70 from step 30" in cli("convert", short, "-o", "b.zarr", "--json").out


def test_an_array_that_was_never_written_is_found():
    assert absent(write_preallocated("a.hdf5", [100, 0])) == [(1, "obs/state", 0)]


def test_unwritten_rows_of_flat_arrays_are_found():
    with h5py.File("a.h5", "w") as file:
        file.update({"observations": ROWS, "terminals": np.arange(100) % 25 == 24})
        file.create_dataset("actions", (100, 3), "f8", chunks=(10, 3))[:60] = ROWS[:60]
    assert absent("a.h5") == [(2, "action", 10), (3, "action", 0)]


def write_part(kind, rows):
    if kind == "raw":
        rows.tofile("in/part.h5")
        return
    with h5py.File("in/part.h5", "w") as file:
        file["one/actions"] = rows


def write_linked(kind, home="data/demo_0"):
    Path("in").mkdir()
    write_part(kind, ROWS)
    with h5py.File("in/all.hdf5", "w") as file:
        if kind == "group":
            file[home] = h5py.ExternalLink("part.h5", "one")
        elif kind == "array":
            file[f"{home}/actions"] = h5py.ExternalLink("part.h5", "one/actions")
        elif kind == "virtual":
            layout = h5py.VirtualLayout((100, 3), "f8")
            layout[:] = h5py.VirtualSource("part.h5", "one/actions", (100, 3))
            file.create_virtual_dataset(f"{home}/actions", layout)
        else:
            file.create_dataset(f"{home}/actions", (100, 3), "f8", external=[("in/part.h5", 0, ROWS.nbytes)])


LINKS = ["group", "array", "virtual", "raw"]


@pytest.mark.parametrize(("kind", "home"), [*((kind, "data/demo_0") for kind in LINKS), ("array", "")])
def test_a_change_in_a_linked_file_is_noticed(kind, home, cli):
    write_linked(kind, home)
    words = "convert", "in/all.hdf5", "-o", "a.zarr"
    cli(*words)
    assert "up to date" in cli(*words).text
    write_part(kind, ROWS + 1)
    assert "part.h5 has changed" in cli(*words, status=2).err
    cli(*words, "--overwrite")
    assert_holds(epistore.open("a.zarr"), [{"action": ROWS + 1}])


@pytest.mark.parametrize("kind", LINKS)
def test_a_missing_linked_file_is_named(kind, stored):
    write_linked(kind)
    shutil.move("in/part.h5", "away")
    with pytest.raises(epistore.DataError, match=r"part\.h5, which is missing"):
        stored("in/all.hdf5")
    shutil.move("away", "in/part.h5")
    assert_holds(stored("in"), [{"action": ROWS}])


def test_linked_files_that_lack_the_rows_give_no_zeros(stored):
    write_linked("virtual")
    with h5py.File("in/part.h5", "w") as file:
        file.create_dataset("one/actions", (100, 3), "f8", chunks=(10, 3))[:40] = ROWS[:40]
    assert absent("in/all.hdf5") == [(0, "action", 40)]
    h5py.File("in/part.h5", "w").close()
    with pytest.raises(epistore.DataError, match="lacks 'one/actions'"):
        stored("in/all.hdf5")
    shutil.rmtree("in")
    write_linked("raw")
    write_part("raw", ROWS[:40])
    with pytest.raises(epistore.DataError, match="cut short"):
        stored("in/all.hdf5")


def test_a_damaged_chunk_is_skipped_by_every_command(cli):
    episodes = random_episodes()
    write_robomimic("a.hdf5", episodes, compression="gzip")
    with h5py.File("a.hdf5") as file:
        offset = file["data/demo_1/actions"].id.get_chunk_info(0).byte_offset
    with Path("a.hdf5").open("r+b") as file:
        file.seek(offset)
        file.write(bytes(16))
    cli("convert", "a.hdf5", "-o", "a.zarr", "--skip-bad")
    assert_holds(epistore.open("a.zarr"), episodes[::2])
    cli("verify", "a.zarr", "--against", "a.hdf5")
    for words in (
        ["inspect"],
        ["fit-norm", "-o", "stats.json"],
        ["export", "--to", "robomimic", "-o", "b.hdf5"],
        ["convert", "-o", "c.zarr", "--dry-run"],
    ):
        assert cli(*words, "a.hdf5", "--skip-bad", "--json").json["episodes"] == 2, words
