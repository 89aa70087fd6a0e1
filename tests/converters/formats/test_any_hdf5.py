"""HDF5 files that follow no named convention."""

import io
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from PIL import Image

import epistore
from epistore.schemas.episodes import TERMINATED, TRUNCATED
from tests.support.recordings import assert_holds, smooth_frames


def recordings(lengths=(9, 20, 13)):
    rng = np.random.default_rng(0)
    return [
        {"states": rng.normal(size=(n, 5)), "actions": rng.normal(size=(n, 2)), "rewards": rng.normal(size=n)}
        for n in lengths
    ]


def expected(episodes):
    return [{"obs/state": e["states"], "action": e["actions"], "reward": e["rewards"]} for e in episodes]


def write(arrays, path="data.h5", attributes=None):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        for node, values in (attributes or {}).items():
            file[node].attrs.update(values)
    return path


def spelled(pattern, episodes, numbers=(2, 10, 11)):
    pairs = zip(numbers, episodes, strict=False)
    return {pattern.format(n=n, key=key): values for n, episode in pairs for key, values in episode.items()}


def joined(episodes, join=np.concatenate):
    return {key: join([episode[key] for episode in episodes]) for key in episodes[0]}


def follow(cli, source):
    """The store that the command which the error offers makes."""
    flags = cli("convert", source, "-o", "out.zarr", "--json", status=1).json["error"]["try"]
    cli("convert", source, "-o", "out.zarr", *flags)
    return epistore.open("out.zarr")


@pytest.mark.parametrize(
    "pattern",
    [
        "{n}/{key}",
        "2024-05-01T10:{n}:00/{key}",
        "episodes/episode_{n}/{key}",
        "lab/day_{n}/take/{key}",
        "run_{n}/robot/{key}",
        "{key}_{n}",
        "{key}/{n}",
        "{key}/ep_{n}",
        "ep{n}_{key}",
        "logs/{key}_{n}",
    ],
)
def test_episodes_are_found_in_natural_order(pattern, stored):
    episodes = recordings()
    store = stored(write(spelled(pattern, episodes) | {"config/gain": 3}))
    assert store.origins[0].format == "hdf5"
    assert_holds(store, expected(episodes))
    assert store.metadata["config/gain"] == 3


def test_d3rlpy_tuples_endings_and_bookkeeping(stored):
    episodes = recordings()
    arrays = {
        "columns": ["observations", "actions", "rewards", "terminated"],
        "num_episodes": 3,
        "version": "2.1",
    }
    for n, episode in enumerate(episodes):
        arrays |= {f"observations_{n}_{j}": episode["states"] + j for j in range(2)}
        arrays |= {f"actions_{n}": episode["actions"], f"rewards_{n}": episode["rewards"][:, None]}
        arrays[f"terminated_{n}"] = n == 1
    store = stored(write(arrays))
    assert_holds(store, [{"obs/1": e["states"] + 1, "reward": e["rewards"]} for e in episodes])
    assert store.episodes.endings.tolist() == [TRUNCATED, TERMINATED, TRUNCATED]


@pytest.mark.parametrize(
    "marks",
    [
        {"meta/episode_ends": [9, 29, 42]},
        {"data/episode_id": np.repeat([4, 5, 6], [9, 20, 13])},
        {"data/dones": np.isin(np.arange(42), [8, 28, 41])},
    ],
)
def test_flat_arrays_in_a_group_are_cut(marks, stored):
    episodes = recordings()
    assert_holds(stored(write(spelled("data/{key}", [joined(episodes)]) | marks)), expected(episodes))


def test_a_done_flag_that_stays_set_ends_one_episode(stored):
    episodes = [episode | {"dones": np.arange(len(episode["actions"])) > 5} for episode in recordings()]
    assert_holds(stored(write(spelled("run{n}/{key}", episodes))), expected(episodes))


@pytest.mark.parametrize("padding", ["lengths", "valid", None])
def test_arrays_with_an_axis_of_episodes(padding, stored):
    episodes = recordings([12, 12, 12])
    lengths = np.array([12, 4, 7] if padding else [12] * 3)
    marks = {"lengths": lengths, "valid": np.arange(12) < lengths[:, None]}
    arrays = joined(episodes, np.stack) | {"task": ["a", "b", "c"], "success": [True, False, True]}
    store = stored(write(arrays | {key: marks[key] for key in marks if key == padding}))
    trimmed = [{key: v[:n] for key, v in e.items()} for e, n in zip(episodes, lengths, strict=True)]
    assert_holds(store, expected(trimmed))
    assert [(e.task, e.attributes["success"]) for e in store] == [("a", True), ("b", False), ("c", True)]


def test_steps_of_several_environments_need_a_flag(cli):
    episodes = [episode | {"dones": np.arange(30) == 29} for episode in recordings([30] * 3)]
    path = write(joined(episodes, lambda arrays: np.stack(arrays, axis=1)))
    assert_holds(follow(cli, path), expected(episodes))


def test_chunks_of_actions_stay_flat(stored):
    store = stored(write({"observations": np.ones((20, 10)), "actions": np.ones((20, 10, 2))}))
    assert (store.origins[0].format, len(store), store.fields["action"].shape) == ("d4rl", 1, (20,))


@pytest.mark.parametrize("name", ["episode_{}", "log/{}"])
def test_compound_datasets(name, stored):
    episodes, tables = recordings(), {}
    for number, episode in enumerate(episodes):
        table = np.zeros(len(episode["actions"]), [(k, ">f8", v.shape[1:]) for k, v in episode.items()])
        for key, values in episode.items():
            table[key] = values
        tables[name.format(number)] = table
    assert_holds(stored(write(tables)), expected(episodes))


@pytest.mark.parametrize("pattern", ["episode_{}/step_{}/{}", "run_{}/{}/{}"])
def test_a_group_for_each_step(pattern, stored):
    episodes = recordings([11, 3])
    arrays = {
        pattern.format(number, step, key): row
        for number, episode in enumerate(episodes)
        for key, values in episode.items()
        for step, row in enumerate(values)
    }
    assert_holds(stored(write(arrays)), expected(episodes))


@pytest.mark.parametrize("home", ["", "take_{n}/", "episode_{n}/", "data/demo_{n}/"])
def test_unknown_names_convert_by_the_offered_command(home, cli, tmp_path):
    (tmp_path / "in").mkdir()
    episodes = [{"robot/joint_pos": e["states"], "robot/joint_cmd": e["actions"]} for e in recordings()]
    for number, episode in enumerate(episodes):
        write(spelled(home + "{key}", [episode]), f"in/{number}.h5", {"/": {"instruction": f"task {number}"}})
    store = follow(cli, "in")
    assert_holds(
        store, [{"action": e["robot/joint_cmd"], "robot/joint_pos": e["robot/joint_pos"]} for e in episodes]
    )
    assert [episode.task for episode in store] == ["task 0", "task 1", "task 2"]


def test_two_arms_are_not_two_episodes(cli):
    left, right = recordings([9, 9])
    store = follow(cli, write(spelled("left/{key}", [left]) | spelled("right/{key}", [right])))
    assert_holds(store, [{"action": np.hstack([left["actions"], right["actions"]])}])


def test_tasks_and_success_from_wherever_they_are(stored):
    about = json.dumps({"language_instruction": "wipe", "success": True})
    arrays = spelled("set/{n}/{key}", recordings([5] * 4), range(4))
    arrays |= {"set/1/meta/instruction": "push", "set/1/success": True, "set/3/success": False}
    attributes = {"set": {"robot": "arm"}, "set/0": {"task": "lift", "success": 1}, "set/2": {"about": about}}
    store = stored(write(arrays, attributes=attributes), only_successful=True)
    assert [episode.task for episode in store] == ["lift", "push", "wipe"]
    assert (list(store)[2].attributes["about"], list(store)[2].attributes["robot"]) == (about, "arm")


def test_encoded_frames_are_a_camera(stored):
    frames = smooth_frames(np.random.default_rng(0), 9)
    path = write(spelled("run_{n}/{key}", recordings([9])))
    with h5py.File(path, "a") as file:
        camera = file.create_dataset("run_2/wrist", (9,), h5py.vlen_dtype(np.uint8))
        for row, frame in enumerate(frames):
            Image.fromarray(frame).save(data := io.BytesIO(), "PNG")
            camera[row] = np.frombuffer(data.getvalue(), np.uint8)
    assert_holds(stored(path), [{"wrist": frames}])


@pytest.mark.parametrize(
    "fault", [{"run_5/states": np.ones((4, 5))}, {"run_5": h5py.ExternalLink("gone.h5", "/")}]
)
def test_a_bad_episode_is_named_and_can_be_skipped(fault, cli, stored):
    episodes = recordings()
    path = write(spelled("run_{n}/{key}", episodes) | fault)
    assert "run_5" in cli("convert", path, "-o", "out.zarr", status=1).err
    assert_holds(stored(path, skip_bad=True), expected(episodes))


def test_weights_are_named_as_such_and_ignored_in_a_folder(cli, stored, tmp_path):
    (tmp_path / "in").mkdir()
    write({"dense/dense/kernel:0": np.ones((4, 2)), "dense/dense/bias:0": np.ones(2)}, "in/policy.h5")
    assert "weights" in cli("convert", "in/policy.h5", "-o", "out.zarr", status=1).err
    write(spelled("{n}/{key}", recordings()), "in/runs.h5")
    assert len(stored("in")) == 3


@pytest.mark.parametrize("is_flat", [True, False])
def test_a_task_and_a_success_for_each_episode_beside_them(is_flat, stored):
    episodes = recordings()
    arrays = spelled("run_{n}/{key}", episodes)
    if is_flat:
        arrays = spelled("data/{key}", [joined(episodes)]) | {"meta/episode_ends": [9, 29, 42]}
    store = stored(write(arrays | {"task": ["a", "b", "c"], "success": [1, 0, 1]}), only_successful=True)
    assert_holds(store, expected(episodes[::2]))
    assert [episode.task for episode in store] == ["a", "c"]


def test_a_camera_at_another_rate_is_an_error(cli):
    episodes = [episode | {"top": np.zeros((4, 16, 16, 3), np.uint8)} for episode in recordings()]
    assert "top" not in follow(cli, write(spelled("run_{n}/{key}", episodes))).fields


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("is_stacked", [True, False])
def test_zarr_groups_are_read_alike(version, is_stacked, stored):
    episodes = recordings([12] * 3)
    group = zarr.open_group("runs.zarr", mode="w", zarr_format=version, attributes={"task": "lift"})
    for path, values in (
        joined(episodes, np.stack) if is_stacked else spelled("{n}/{key}", episodes)
    ).items():
        group.create_array(path, data=values)
    store = stored("runs.zarr")
    assert_holds(store, expected(episodes))
    assert {episode.task for episode in store} == {"lift"}


@pytest.mark.parametrize("pattern", ["{key}/{n}", "{key}_{n}"])
def test_numbered_keys_of_unknown_names(pattern, cli):
    episodes = [{"qpos": e["states"], "ctrl": e["actions"]} for e in recordings()]
    store = follow(cli, write(spelled(pattern, episodes)))
    assert_holds(store, [{"qpos": e["qpos"], "action": e["ctrl"]} for e in episodes])


def test_root_chooses_one_group(stored):
    episodes = recordings()
    path = write(spelled("train/{n}/{key}", episodes[:2]) | spelled("test/{n}/{key}", episodes[2:]))
    assert_holds(stored(path, root="train"), expected(episodes[:2]))


@pytest.mark.parametrize("home", ["", "log/"])
def test_interleaved_ids(stored, home):
    ids, values = np.array([5, 3, 5, 3, 5, 3, 7, 3, 7]), np.arange(18.0).reshape(9, 2)
    store = stored(write({f"{home}episode_id": ids, f"{home}obs": -values, f"{home}actions": values}))
    assert [episode["action"].tolist() for episode in store] == [values[ids == n].tolist() for n in (3, 5, 7)]


def test_ids_that_start_again_are_not_gathered(stored):
    ids = np.repeat([0, 1, 0, 1], 5)
    store = stored(
        write({"log/episode_id": ids, "log/obs": np.ones((20, 2)), "log/actions": np.ones((20, 2))})
    )
    assert store.episodes.lengths.tolist() == [5] * 4


@pytest.mark.parametrize("inner", ["", "run_0/"])
def test_train_and_test_are_splits(stored, inner):
    arrays = {"obs": np.ones((8, 2)), "actions": np.ones((8, 3)), "dones": np.arange(8) % 4 == 3}
    store = stored(write({f"{s}/{inner}{k}": v for s in ("train", "test") for k, v in arrays.items()}))
    assert {k: v.tolist() for k, v in store.episodes.splits.items()} == {"test": [0, 1], "train": [2, 3]}


@pytest.mark.parametrize("home", ["", "log/"])
@pytest.mark.parametrize("source", [".", "data.h5"])
def test_pictures_beside_the_file(stored, home, source):
    arrays = {"obs": np.ones((8, 2)), "actions": np.ones((8, 3)), "dones": np.arange(8) % 4 == 3}
    write({home + key: values for key, values in arrays.items()})
    for step in range(8):
        Image.new("RGB", (16, 16), (step, 0, 0)).save(f"wrist_{step}.png")
    assert [e["obs/wrist"][:, 0, 0, 0].tolist() for e in stored(source)] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def agibot(steps, indexed, path="data.h5", home=""):
    values = np.arange(2.0 * steps).reshape(steps, 2)
    arrays = {"action/effector/index": np.arange(indexed), "action/effector/force": np.zeros(0)}
    arrays |= {"action/joint/position": values, "state/joint/position": -values}
    return write({home + key: array for key, array in arrays.items()}, path), values


@pytest.mark.parametrize("drop", [(), "action/*/index"])
@pytest.mark.parametrize(("steps", "indexed"), [(30, 17), (30, 0), (1500, 1200)])
@pytest.mark.parametrize("home", ["", "run_0/"])
def test_a_short_index_does_not_tell_the_steps(stored, steps, indexed, drop, home):
    path, values = agibot(steps, indexed, home=home)
    store = stored(path, drop=drop)
    assert "action/effector/index" in str([store.manifest.notes, store.manifest.left_out])
    assert_holds(store, [{"action": values, "obs/joint/position": -values}])


def test_the_advice_on_an_index_that_is_short_in_some_files(cli):
    agibot(30, 17, "a.h5")
    _, values = agibot(30, 30, "b.h5")
    assert_holds(follow(cli, "."), [{"action": values, "obs/joint/position": -values}] * 2)


def zarr_group(path, arrays, version=2):
    group = zarr.open_group(path, mode="w", zarr_format=version, attributes={"task": "lift"})
    for key, values in arrays.items():
        group.create_array(key, data=values)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("layout", [("runs.zarr", "."), (".", "runs.zarr")])
def test_a_zipped_zarr_group(stored, version, layout):
    episodes = recordings()
    zarr_group("runs.zarr", spelled("{n}/{key}", episodes), version)
    store = stored(shutil.make_archive("in/runs", "zip", *layout))
    assert_holds(store, expected(episodes))
    assert {episode.task for episode in store} == {"lift"}


def test_the_advice_on_unknown_names_in_a_zip(cli):
    values = np.arange(24.0).reshape(12, 2)
    zarr_group("runs.zarr", {"qpos": values, "ctrl": -values})
    assert_holds(follow(cli, shutil.make_archive("runs", "zip", "runs.zarr")), [{"action": -values}])


def test_a_zip_of_several_groups_is_not_read_in_part(cli):
    for name in ("in/a.zarr", "in/b.zarr"):
        zarr_group(name, recordings()[0])
    assert (
        "Unpack it" in cli("convert", shutil.make_archive("all", "zip", "in"), "-o", "o.zarr", status=1).err
    )


@pytest.mark.parametrize(
    ("key", "flags"), [("joint_cmd", ["--map", "joint_cmd=action"]), ("action", ["--format", "hdf5"])]
)
def test_a_file_that_is_one_episode_gives_it_its_name(cli, key, flags):
    Path("in").mkdir()
    for number in range(3):
        with h5py.File(f"in/take.{number}.h5", "w") as file:
            file["joints"], file[key] = np.random.default_rng(number).random((2, 20, 3))
    cli("convert", "in", "-o", "a.zarr", *flags, "--exclude", "take.1")
    assert list(epistore.open("a.zarr").episodes.names) == ["take.0", "take.2"]
    cli("verify", "a.zarr", "--against", "in")


def test_a_file_of_one_episode_can_grow_and_be_appended(cli):
    steps = np.random.default_rng(0).random((2, 40, 3))

    def write(length):
        with h5py.File("log.h5", "w") as file:
            file["joints"], file["joint_cmd"] = steps[:, :length]
            file["done"] = np.arange(length) % 20 == 19

    write(20)
    cli("convert", "log.h5", "-o", "a.zarr", "--map", "joint_cmd=action")
    write(40)
    epistore.append("a.zarr", "log.h5")
    store = epistore.open("a.zarr")
    assert list(store.episodes.names) == ["log", "log.1"]
    np.testing.assert_array_equal(store.read(["action"], 0, store.steps)["action"], steps[1])
    cli("verify", "a.zarr", "--against", "log.h5")


def test_flat_files_with_the_usual_names_are_told_how_to_get_their_own(cli):
    for number in range(2):
        with h5py.File(f"take_{number}.h5", "w") as file:
            file["observations"], file["actions"] = np.random.default_rng(number).random((2, 20, 3))
            file["rewards"], file["terminals"] = np.arange(20.0), np.arange(20) == 19
    assert "With --format hdf5, each has the name" in cli("convert", "take_*.h5", "-o", "a.zarr").text
    assert "episode_0" not in cli("convert", "take_*.h5", "-o", "b.zarr", "--format", "hdf5").text
    usual, named = epistore.open("a.zarr"), epistore.open("b.zarr")
    assert list(usual.episodes.names) == ["episode_0", "episode_0"]
    assert list(named.episodes.names) == ["take_0", "take_1"]
    np.testing.assert_equal(named.read(list(named.fields)), usual.read(list(usual.fields)))
    np.testing.assert_array_equal(named.episodes.endings, usual.episodes.endings)
