"""Recordings in several files: episode folders, arrays apart, and a file for each step."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import epistore
from epistore.jobs.transforms.episodes.filters import successes
from tests.support.videos import numbered, numbers_in, write_video

LENGTHS = (12, 20)
TASKS = ["pick", "place"]


def episode(number, length=None):
    random = np.random.default_rng(number)
    length = length or LENGTHS[number]
    return {"states": random.normal(size=(length, 5)), "actions": random.normal(size=(length, 3))}


def save(path, value):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, value)
    elif path.suffix == ".npz":
        np.savez(path, **value) if isinstance(value, dict) else np.savez(path, value)
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(value))
    elif path.suffix == ".json":
        path.write_text(json.dumps(value, default=np.ndarray.tolist))
    elif path.suffix == ".yaml":
        path.write_text("\n".join(f"{key}: {item}" for key, item in value.items()))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(value)
    elif isinstance(value, dict):
        header = ",".join(f"{key}_{n}" for key, rows in value.items() for n in range(rows.shape[1]))
        np.savetxt(path, np.hstack(list(value.values())), delimiter=",", header=header, comments="")
    else:
        np.savetxt(path, value, delimiter="," if path.suffix == ".csv" else " ")


def save_camera(pattern, length):
    Path(pattern).parent.mkdir(parents=True, exist_ok=True)
    if pattern.endswith(".mp4"):
        write_video(Path(pattern), [numbered(step) for step in range(length)])
        return
    for step in range(length):
        Image.fromarray(numbered(step)).save(pattern.replace("#", str(step)))


def assert_episodes(store, episodes):
    assert len(store) == len(episodes)
    for found, expected in zip(store, episodes, strict=True):
        np.testing.assert_array_equal(found["action"], expected["actions"])
        np.testing.assert_array_equal(found["obs/state"], expected["states"])


@pytest.mark.parametrize(
    "pattern",
    [
        *(f"in/ep_{{n}}/{{key}}{suffix}" for suffix in (".npy", ".npz", ".pkl", ".json", ".txt", ".csv")),
        "in/{key}_{n}.npy",
        "in/run{n}_{key}.npy",
        "in/expert_{key}_seed{n}.txt",
        "in/{key}/episode_{n}.npy",
        "in/{key}/{n}.npy",
    ],
)
def test_arrays_in_files_of_their_own(stored, pattern):
    for n in range(2):
        for key, values in episode(n).items():
            save(pattern.format(n=n, key=key), values)
    assert_episodes(stored("in"), [episode(0), episode(1)])


def test_arrays_by_episode_and_step_however_they_are_named(stored, cli):
    episodes = [episode(n, 10) for n in range(3)]
    for key in episodes[0]:
        save(f"in/{key}_expert.npy", np.stack([own[key] for own in episodes]))
        save(f"in/{key}_novice.npy", np.stack([own[key] for own in episodes[:2]]))
    assert_episodes(stored("in"), episodes + episodes[:2])
    assert_episodes(stored("in/*_novice.npy"), episodes[:2])
    named = ["in/states_expert.npy", "in/actions_expert.npy"]
    assert_episodes(stored(named), episodes)
    assert "--items envs" in cli("convert", *named, "-o", "out.zarr").text
    assert len(stored(named, items="envs")) == 10


def test_flags_in_a_file_cut_the_other_arrays(stored):
    for key in ("states", "actions"):
        save(f"in/{key}.npy", np.concatenate([episode(n)[key] for n in range(2)]))
    save("in/dones.npy", np.isin(np.arange(32), [11, 31]))
    save("in/timestamps.npy", np.arange(32.0))
    save("in/state_mean.npy", np.zeros(5))
    store = stored("in")
    assert_episodes(store, [episode(0), episode(1)])
    assert store.episode(1)["timestamps"][0] == 12


@pytest.mark.parametrize(
    ("steps", "camera", "about"),
    [
        ("ep_{n}/trajectory.npz", "ep_{n}/wrist/#.png", "ep_{n}/meta.json"),
        ("ep_{n}/data.pkl", "ep_{n}/wrist.mp4", "ep_{n}/info.yaml"),
        ("ep_{n}/robot.h5", "ep_{n}/wrist/frame_#.png", "ep_{n}/labels.json"),
        ("ep_{n}/log.csv", "ep_{n}/wrist_#.png", "ep_{n}/metadata.json"),
        ("episode_{n}.npz", "episode_{n}_wrist.mp4", "episode_{n}.json"),
        ("traj_{n}.h5", "wrist_{n}.mp4", "meta_{n}.yaml"),
        ("data/episode_{n}.npz", "videos/wrist/episode_{n}.mp4", "meta/episode_{n}.json"),
    ],
)
def test_steps_with_a_camera_and_metadata(stored, steps, camera, about):
    for n, length in enumerate(LENGTHS):
        save("in/" + steps.format(n=n), episode(n))
        save_camera("in/" + camera.format(n=n), length)
        save("in/" + about.format(n=n), {"instruction": TASKS[n], "success": bool(n)})
    save("in/dataset_info.json", {"observation": ["x", "y"], "action": ["dx", "dy"], "instruction": "any"})
    store = stored("in")
    assert_episodes(store, [episode(0), episode(1)])
    assert [own.task for own in store] == TASKS
    assert successes(store).tolist() == [0, 1]
    assert list(numbers_in(store.episode(1)["obs/wrist"])) == list(range(20))


@pytest.mark.parametrize("names", [("a.npz", "b.pkl"), ("a.h5", "b.csv"), ("robot.json", "commands.h5")])
def test_parts_of_any_kind_are_one_episode(stored, names):
    for n, length in enumerate(LENGTHS):
        for name, (key, values) in zip(names, episode(n).items(), strict=True):
            save(f"in/ep{n}/{name}", {key: values})
        save(f"in/ep{n}/reward.npy", np.full(length, n))
        save_camera(f"in/ep{n}/images/cam0/#.png", length)
        Path(f"in/ep{n}/instruction.txt").write_text(TASKS[n] + "\n")
    store = stored("in")
    assert_episodes(store, [episode(0), episode(1)])
    assert [(own.name, own.task, own["reward"].sum()) for own in store] == [
        ("ep0", "pick", 0),
        ("ep1", "place", 20),
    ]
    assert list(numbers_in(store.episode(0)["obs/cam0"])) == list(range(12))


@pytest.mark.parametrize("name", ["{:04}.pkl", "{}.json", "step_{}.npz", "steps/{}.pkl", "17.{:02}5.json"])
def test_a_file_for_each_step(stored, name):
    for n, length in enumerate(LENGTHS):
        for step in range(length):
            save(f"in/ep{n}/{name.format(step)}", {key: rows[step] for key, rows in episode(n).items()})
        save(f"in/ep{n}/meta.json", {"task": TASKS[n]})
    store = stored("in")
    assert_episodes(store, [episode(0), episode(1)])
    assert [own.task for own in store] == TASKS


def test_a_file_for_each_row_of_an_array(stored):
    save("in/ep/log.npz", episode(0))
    for step in range(12):
        save(f"in/ep/depth/{step}.npy", np.full((16, 16), step, np.uint16))
    assert stored("in").episode(0)["depth"][:, 0, 0].tolist() == list(range(12))


def test_a_missing_step_is_named_and_can_be_skipped(stored):
    for n, length in enumerate(LENGTHS):
        for step in range(length):
            save(f"in/ep{n}/{step}.pkl", {key: rows[step] for key, rows in episode(n).items()})
    Path("in/ep0/7.pkl").unlink()
    with pytest.raises(epistore.DataError, match=r"8\.pkl comes after 6\.pkl"):
        stored("in")
    assert_episodes(stored("in", skip_bad=True), [episode(1)])


def test_parts_of_different_lengths_are_named(stored):
    save("in/states.npy", episode(0)["states"])
    save("in/actions.npy", episode(1)["actions"])
    with pytest.raises(epistore.DataError, match=r"states\.npy: it has 12 rows, but actions\.npy has 20"):
        stored("in")


def test_parts_of_unknown_names_convert_by_the_flags_offered(cli):
    save("in/joint_pos.npy", episode(0)["states"])
    save("in/joint_cmd.npy", episode(0)["actions"])
    flags = cli("convert", "in", "-o", "out.zarr", "--json", status=1).json["error"]["try"]
    cli("convert", "in", "-o", "out.zarr", *flags)
    np.testing.assert_array_equal(epistore.open("out.zarr").episode(0)["action"], episode(0)["actions"])


@pytest.mark.parametrize("names", [("pick.npz", "place.npz"), ("0.pkl", "1.pkl"), ("a/data.npz", "b/0.npz")])
def test_whole_recordings_in_one_folder_stay_apart(stored, names):
    for n, name in enumerate(names):
        save(f"in/{name}", episode(n, 12))
    save("in/norm.npz", {"mean": np.zeros(5)})
    save("in/config.json", {"obs": [0.0, 1.0], "action": [0.0, 1.0], "reward": [0, 1]})
    store = stored("in")
    assert_episodes(store, [episode(0, 12), episode(1, 12)])
    assert {origin.format for origin in store.origins} != {"parts"}


def test_a_changed_part_makes_the_store_out_of_date(cli):
    for key, values in episode(0).items():
        save(f"in/{key}.txt", values)
    save("in/meta.yaml", {"task": "pick"})
    cli("convert", "in", "-o", "out.zarr")
    save("in/meta.yaml", {"task": "place"})
    assert "meta.yaml has changed" in cli("convert", "in", "-o", "out.zarr", status=2).err


@pytest.mark.parametrize("name", ["actions.npy", "actions.txt", "log.npz"])
def test_actions_with_nothing_but_frames(stored, name):
    actions = episode(0)["actions"]
    save(f"in/ep/{name}", {"actions": actions} if name == "log.npz" else actions)
    save_camera("in/ep/wrist/#.png", 12)
    found = stored("in").episode(0)
    np.testing.assert_array_equal(found["action"], actions)
    assert list(numbers_in(found["obs/wrist"])) == list(range(12))


def test_arrays_beside_the_actions_are_kept(stored):
    save("in/joint_pos.npy", episode(0)["states"])
    save("in/actions.npy", episode(0)["actions"])
    np.testing.assert_array_equal(stored("in").episode(0)["joint_pos"], episode(0)["states"])


def test_short_episodes_of_single_numbers_are_no_steps(stored):
    for n in range(2):
        save(f"in/{n}.npz", {"obs": np.ones(20), "action": np.ones(20, int)})
    assert stored("in").episode_ends.tolist() == [20, 40]


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_file_of_episode_groups_is_no_part(stored, is_linked):
    save("in/extra.h5" if is_linked else "in/extra.npz", {"values": episode(0)["states"]})
    states = h5py.ExternalLink("extra.h5", "values") if is_linked else episode(0)["states"]
    save("in/all.h5", {"data/demo_0/obs/state": states, "data/demo_0/actions": episode(0)["actions"]})
    store = stored("in")
    assert_episodes(store, [episode(0)])
    assert [origin.format for origin in store.origins] == ["robomimic"]


def test_a_prefixed_observation_beside_a_reward(stored):
    Path("in").mkdir()
    for name, shape in {"obs_state": (6, 2), "actions": (6, 3), "rewards": 6}.items():
        np.save(f"in/{name}.npy", np.ones(shape))
    assert stored("in").fields["obs/state"].source_name == "obs_state"
