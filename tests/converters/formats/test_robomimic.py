import json

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic


def edit(path):
    return h5py.File(path, "a")


@pytest.fixture
def demos(tmp_path):
    return write_robomimic(tmp_path / "demos.hdf5", random_episodes(), {"train": [0, 2], "valid": [1]})


def test_demos_are_ordered_by_number_and_masks_become_splits(stored):
    episodes = random_episodes([9] * 12)
    store = stored(write_robomimic("a.hdf5", episodes, {"some": [10, 2], "none": []}))
    assert_holds(store, episodes)
    assert {name: members.tolist() for name, members in store.splits.items()} == {"none": [], "some": [2, 10]}
    assert_holds(stored("a.hdf5", filter_key="some"), [episodes[2], episodes[10]])


def test_language_attributes_and_env_args_are_kept(stored):
    env_args = json.dumps({"env_name": "Lift"})
    libero = json.dumps({"language_instruction": "open the drawer"})
    write_robomimic("a.hdf5", random_episodes(), attributes={"env_args": env_args, "problem_info": libero})
    with edit("a.hdf5") as file:
        file["data/demo_1"].attrs.update(ep_meta=json.dumps({"lang": "shut it"}), num_samples=999)
    store = stored("a.hdf5")
    assert store.metadata["env_args"] == env_args
    assert [episode.task for episode in store] == ["open the drawer", "shut it", "open the drawer"]
    assert (store.episode(1).attributes["num_samples"], store.episode(1).steps) == (999, 20)


def test_an_extra_row_is_the_final_observation(stored):
    store = stored(write_robomimic("a.hdf5", [{"obs/x": np.arange(4.0), "action": np.ones((3, 1))}]))
    assert store.episode(0)["obs/x"].tolist() == [0, 1, 2]
    assert store.episode(0).final == {"obs/x": 3}


def test_next_obs_is_kept_exactly_but_not_stored_twice(stored, monkeypatch):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 100_000)
    episodes = random_episodes([90, 1, 130], camera=True)
    for episode in episodes:
        for name in ("pos", "front"):
            episode[f"next_obs/{name}"] = np.roll(episode[f"obs/{name}"], -1, 0)
    episodes[2]["next_obs/pos"][7, 1] = np.nan
    episodes[2]["next_obs/front"][[0, 50]] = 3
    store = stored(write_robomimic("a.hdf5", episodes), images="raw")
    assert_holds(store, episodes)
    assert sum(path.stat().st_size for path in (store.path / "next").rglob("c.*")) < 3 * 24 * 32 * 3


def test_dtypes_are_widened_and_it_is_said(stored):
    episodes = [{"action": np.ones((2, 1), dtype), "obs/x": np.ones(2, ">f4")} for dtype in ("f4", "i8")]
    store = stored(write_robomimic("a.hdf5", episodes))
    assert (store.fields["action"].dtype, store.fields["obs/x"].dtype) == ("float64", "float32")
    assert "action is widened to float64" in store.manifest.notes[0]


def test_an_integer_that_widening_would_round_is_refused(cli):
    write_robomimic("a.hdf5", [{"action": [[0.5]]}, {"action": [[2**60 + 1]]}])
    assert "would be rounded" in cli("convert", "a.hdf5", "-o", "a.zarr", status=1).err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1\n", "git lfs pull"),
        (b"<html>Not found</html>", "no format that epistore reads"),
    ],
)
def test_a_file_that_is_not_hdf5(cli, tmp_path, content, words):
    (tmp_path / "a.hdf5").write_bytes(content)
    error = cli("convert", "a.hdf5", "-o", "a.zarr", status=1).err
    assert "a.hdf5" in error
    assert words in error


def test_no_demos(cli):
    assert "no demos" in cli("inspect", write_robomimic("a.hdf5", []), status=1).err


@pytest.mark.parametrize(
    ("flags", "guess"),
    [
        (["--filter-key", "trian"], "train"),
        (["--obs-keys", "poss"], "pos"),
        (["--keep", "obs/gripp"], "obs/grip"),
        (["--action-keys", "actons"], "actions"),
        (["--format", "robomimc"], "robomimic"),
    ],
)
def test_an_unknown_name_suggests_the_nearest(cli, demos, flags, guess):
    assert f"Did you mean '{guess}'?" in cli("convert", demos, "-o", "a.zarr", *flags, status=2).err


def test_unequal_lengths(cli, demos):
    with edit(demos) as file:
        del file["data/demo_1/obs/pos"]
        file["data/demo_1/obs/pos"] = np.zeros((17, 3))
    assert "obs/pos: 17 rows for 20 steps in demo_1" in cli("convert", demos, "-o", "a.zarr", status=1).err
    assert "demo_1" in cli("convert", demos, "-o", "a.zarr", "--skip-bad").text
    store = epistore.open("a.zarr")
    assert_holds(store, random_episodes()[::2])
    assert [skipped.episode for skipped in store.manifest.skipped] == ["demo_1"]
    assert store.manifest.splits == {"train": 2, "valid": 0}


def test_a_mask_that_names_an_absent_demo(cli, demos):
    with edit(demos) as file:
        del file["data/demo_2"]
    assert "mask 'train' names demo_2" in cli("convert", demos, "-o", "a.zarr", status=1).err
    assert cli("convert", demos, "-o", "a.zarr", "--skip-bad", "--json").json["splits"]["train"] == 1


def test_damage_that_shows_only_on_reading_is_skipped_too(cli):
    episodes = random_episodes()
    path = write_robomimic("a.hdf5", episodes, compression="gzip")
    with edit(path) as file:
        file["data/demo_1/actions"].id.write_direct_chunk((0, 0), b"not gzip")
    assert "episode demo_1, field action" in cli("convert", path, "-o", "a.zarr", status=1).err
    cli("convert", path, "-o", "a.zarr", "--skip-bad")
    assert_holds(epistore.open("a.zarr"), episodes[::2])


def test_limits_are_refused_before_anything_is_read(cli, demos):
    with edit(demos) as file:
        file.create_dataset("data/demo_0/obs/huge", (10**9, 100), "f4", chunks=(1, 100))
    assert "past the limit" in cli("inspect", demos, status=1).err
    with edit(demos) as file:
        del file["data/demo_0/obs/huge"]
        file["data/demo_0/loop"] = file["data/demo_0"]
    assert "the limit" in cli("inspect", demos, status=1).err


def datasets_of(group):
    names = []
    group.visit(names.append)
    return {name: group[name][()] for name in names if isinstance(group[name], h5py.Dataset)}


@pytest.mark.parametrize(
    ("folder", "options", "episodes", "steps", "splits"),
    [
        ("franka-reaching", {}, 5, 940, {"train": 4, "valid": 1}),
        ("bctraj-mask", {}, 11, 1320, {"train": 10, "valid": 1}),
        ("dagger-aggr", {"keep": "obs/eef_pos"}, 19, 2280, None),
        ("robosuite-lift-v14", {}, 3, 1384, {}),
        ("isaaclab-stack-mimic", {}, 10, 2328, {}),
    ],
)
def test_real_files_value_for_value(shared, stored, folder, options, episodes, steps, splits):
    (path,) = (shared / "robomimic" / folder).glob("*.hdf5")
    store = stored(path, **options)
    assert (len(store), store.steps) == (episodes, steps)
    assert splits in (None, store.manifest.splits)
    renamed = {"actions": "action", "rewards": "reward", "dones": "done"}
    with h5py.File(path) as file:
        names = sorted(file["data"], key=lambda name: int(name.split("_")[1]))
        assert [episode.name for episode in store] == names
        for episode in store:
            for key, values in datasets_of(file["data"][episode.name]).items():
                name = renamed.get(key, key)
                if name in store.manifest.left_out:
                    assert options
                    continue
                found = episode.arrays[name] if name in store.episode_fields else episode[name]
                if len(values) == episode.steps + 1:
                    found = np.concatenate([found, [episode.final[name]]])
                np.testing.assert_array_equal(found, values.reshape(found.shape), err_msg=key)
        for mask, members in store.splits.items():
            assert {names[i] for i in members} == {name.decode() for name in file["mask"][mask]}


def test_real_file_with_two_schemas(shared, cli):
    error = cli("convert", shared / "robomimic/dagger-aggr", "-o", "a.zarr", status=1).err
    assert all(word in error for word in ("demo_0", "demo_11", "obs/eef_orn_mat", "--keep obs/eef_pos"))


@pytest.mark.parametrize("convention", ["opengl", "opencv"])
def test_frames_that_are_upside_down_are_kept_so_with_a_note(convention, stored):
    episodes = random_episodes(camera=True)
    store = stored(write_robomimic("a.hdf5", episodes, attributes={"macros_image_convention": convention}))
    assert_holds(store, episodes)
    assert ("upside down" in " ".join(store.manifest.notes)) == (convention == "opengl")
