"""Layouts as public projects save them. Each converts at once, or by the command that its error offers."""

import csv
import gzip
import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import epistore
from tests.support.frames import shade, tub_record, write_pictures

STEPS = 40
RANDOM = np.random.default_rng(0)
STATES, ACTIONS = RANDOM.normal(size=(STEPS, 4)).round(3), RANDOM.normal(size=(STEPS, 2)).round(3)
KEYS = RANDOM.integers(2, size=(STEPS, 4))
CONVERT = ("convert", "data", "-o", "out.zarr", "--json", "--workers", 1, "--overwrite")


@pytest.fixture(autouse=True)
def _data_folder(_own_folder):
    Path("data").mkdir()


@pytest.fixture
def converted(cli):
    """Gives the summary, the lengths of the episodes, and all the numbers."""

    def convert(*flags):
        summary = cli(*CONVERT, *flags).json
        with epistore.open("out.zarr") as store:
            names = [name for name, field in store.fields.items() if field.kind == "array"]
            return summary, store.episodes.lengths.tolist(), store.read(names, 0, store.steps)

    return convert


@pytest.fixture
def error(cli):
    return lambda: cli(*CONVERT, status=1).json["error"]


def write_csv(rows):
    with Path("data/log.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_hdf5(arrays):
    with h5py.File("data/episode.h5", "w") as file:
        file.update(arrays)


def test_a_csv_with_a_row_for_each_array(converted, error):
    write_csv([STATES.tolist(), ACTIONS.tolist()])
    summary, _, rows = converted(*error()["try"])
    assert "on its side" in str(summary["notes"])
    assert_array_equal(rows["obs/state"], STATES)
    assert_array_equal(rows["action"], ACTIONS)


def test_a_table_in_a_text_file(converted):
    lines = [f"{state}, {key}" for state, key in zip(STATES[:, 0], KEYS[:, 0], strict=True)]
    Path("data/1.txt").write_text("\n".join(["obs,action", *lines]))
    Path("data/notes.txt").write_text("Recorded on day 1\n\nby two of us\nin 3 runs, all good\n")
    assert_array_equal(converted()[2]["action"], KEYS[:, :1])


def test_arrow_keys_beside_sensors_are_no_gamepad(converted, error):
    write_csv(
        [["ray_a", "ray_b", "up", "down", "left", "right"]]
        + [[*state[:2], *keys] for state, keys in zip(STATES, KEYS, strict=True)]
    )
    summary, _, rows = converted(*error()["try"])
    assert summary["obs_keys"] == ["ray_a", "ray_b"]
    assert_array_equal(rows["action"], KEYS)


@pytest.mark.parametrize("header", [[], [["alpha", "beta", "gamma", "delta"]]])
def test_a_guess_from_shapes_alone_is_called_blind(error, header):
    write_csv(header + STATES.tolist())
    assert "blind" in error()["message"]


def test_one_observation_for_many_actions_is_doubted(cli, converted, error):
    arrays = {"states": STATES, "actions": np.zeros((STEPS, 30, 2))}
    np.savez("data/all.npz", **arrays)
    assert "30 actions for each observation" in str(converted()[0]["findings"])
    Path("data/all.npz").unlink()
    for name, values in arrays.items():
        np.save(f"data/{name}.npy", values)
    assert "30 actions for each observation" in error()["message"]
    assert converted("--items", "steps")[1] == [STEPS]


def write_calvin(ranges):
    for step, number in enumerate([*range(98, 102), *range(200, 203)]):
        arrays = {"robot_obs": STATES[step], "scene_obs": STATES[step, :3], "rgb_static": shade(step)}
        np.savez(f"data/episode_{number:07}.npz", actions=ACTIONS[step], **arrays)
    np.save("data/ep_start_end_ids.npy", ranges)
    np.save("data/ep_lens.npy", [3, 4])


def test_calvin_has_a_file_for_each_step_and_one_of_ranges(converted, error):
    write_calvin([[200, 202], [98, 101]])
    summary, lengths, rows = converted(*error()["try"])
    assert (lengths, summary["obs_keys"]) == ([4, 3], ["robot_obs", "scene_obs"])
    assert_array_equal(rows["obs/robot_obs"], STATES[:7])
    assert_array_equal(rows["action"], ACTIONS[:7])


@pytest.mark.parametrize(
    ("ranges", "words"),
    [
        ([[98, 102], [200, 202]], "from 98 to 102"),
        ([[98, 101]], "step 200"),
        ([98, 101], "a first and a last"),
    ],
)
def test_ranges_must_match_the_files(error, ranges, words):
    write_calvin(ranges)
    assert words in error()["message"]


def test_carla_has_a_json_file_of_single_values_for_each_step(converted, error):
    write_pictures(Path("data/rgb"), [f"{step:04}.png" for step in range(8)])
    Path("data/measurements").mkdir()
    for step in range(8):
        controls = {"steer": ACTIONS[step, 0], "throttle": ACTIONS[step, 1], "brake": bool(KEYS[step, 0])}
        values = {"speed": STATES[step, 0], "theta": STATES[step, 1], "command": 4} | controls
        Path(f"data/measurements/{step:04}.json").write_text(json.dumps(values))
    summary, _, rows = converted(*error()["try"])
    assert summary["obs_keys"] == ["command", "speed", "theta"]
    assert_array_equal(rows["action"], np.column_stack([ACTIONS, KEYS[:, 0]])[:8])
    assert "obs/rgb" in epistore.open("out.zarr").fields


def test_an_action_saved_whole_and_in_parts_is_taken_once(converted, error):
    parts = {"arm": ACTIONS[:, :1], "gripper": ACTIONS[:, 1], "vector": ACTIONS}
    write_hdf5({"obs": STATES} | {f"joint_action/{name}": values for name, values in parts.items()})
    assert_array_equal(converted(*error()["try"])[2]["action"], ACTIONS)


def test_droid_has_clocks_among_its_observations_and_two_forms_of_action(converted):
    observed = {"observation/joints": STATES, "observation/timestamp/read": np.arange(STEPS)}
    write_hdf5(observed | {"action/joint_position": ACTIONS, "action/joint_velocity": -ACTIONS})
    summary = converted()[0]
    assert summary["obs_keys"] == ["joints"]
    assert "two forms of one command" in str(summary["findings"])
    summary, _, rows = converted("--action-keys", "action/joint_velocity")
    assert "two forms" not in str(summary["findings"])
    assert_array_equal(rows["action"], -ACTIONS)


def test_the_sensors_of_a_donkey_car_are_observed(converted):
    for index in range(4):
        record = tub_record(index) | {"imu/acl_x": STATES[index, 0]}
        write_pictures(Path("data"), [record["cam/image_array"]], index)
        Path(f"data/record_{index}.json").write_text(json.dumps(record))
    Path("data/meta.json").write_text(json.dumps({"inputs": [], "types": []}))
    summary, _, rows = converted()
    assert summary["obs_keys"] == ["imu/acl_x"]
    assert_array_equal(rows["obs/imu/acl_x"], STATES[:4, 0])


@pytest.mark.parametrize("texts", [{"language_raw": "lift"}, {"lang": "other", "task": "lift"}])
def test_the_task_of_a_step_log(stored, texts):
    Path("data/log.pkl").write_bytes(pickle.dumps([{"obs": STATES, "actions": ACTIONS} | texts]))
    assert stored("data").episode(0).task == "lift"


LENGTHS = [20, 12]
VALID = np.arange(20) < np.array(LENGTHS)[:, None]


@pytest.mark.parametrize("marker", [{"lengths": LENGTHS}, {"masks": VALID * 1.0}, {"valid": VALID}])
@pytest.mark.parametrize("is_one_file", [True, False])
def test_padding_is_no_steps(converted, marker, is_one_file):
    arrays = {"states": STATES, "actions": ACTIONS}
    arrays = {name: values.reshape(2, 20, -1) * VALID[..., None] for name, values in arrays.items()} | marker
    if is_one_file:
        np.savez("data/all.npz", **arrays)
    else:
        for name, values in arrays.items():
            np.save(f"data/{name}.npy", values)
    summary, lengths, rows = converted(*["--items", "episodes"] * is_one_file)
    assert lengths == LENGTHS
    assert "marks as padding" in str(summary["findings"])
    assert_array_equal(rows["obs/state"], STATES[:32])
    assert_array_equal(rows["action"], ACTIONS[:32])


def test_rows_that_hold_something_are_not_taken_for_padding(converted):
    going_on = {"obs": STATES, "actions": np.arange(STEPS)[::-1] % 2, "masks": np.arange(STEPS) < STEPS - 1}
    Path("data/log.pkl").write_bytes(pickle.dumps([going_on, going_on | {"length": 5}]))
    summary, lengths, _ = converted()
    assert lengths == [STEPS, STEPS]
    assert "may be padding" in str(summary["findings"])


def test_a_row_for_the_reset_is_pointed_out(converted):
    actions, rewards = np.vstack([[0, 0], ACTIONS[1:]]), np.arange(STEPS) / 2
    np.savez("data/log.npz", observation=STATES, action=actions, reward=rewards, discount=np.ones(STEPS))
    shifts = "action=1,reward=1,discount=1"
    assert f"--shift {shifts} " in str(converted()[0]["findings"])
    summary, _, rows = converted("--shift", shifts)
    assert "blank action" not in str(summary["findings"])
    assert_array_equal(rows["obs/state"], STATES[:-1])
    assert_array_equal(rows["action"], ACTIONS[1:])


def test_dopamine_packs_arrays_without_a_suffix(converted):
    arrays = {"observation": STATES, "action": KEYS[:, 0], "terminal": np.arange(STEPS) % 20 == 19}
    for name, values in arrays.items():
        with gzip.open(f"data/$store$_{name}_ckpt.0.gz", "wb") as file:
            np.save(file, values)
    _, lengths, rows = converted()
    assert lengths == [20, 20]
    assert_array_equal(rows["obs/state"], STATES)


def test_gzip_spelled_out(converted):
    Path("data/data.pkl.gzip").write_bytes(gzip.compress(pickle.dumps({"state": STATES, "action": ACTIONS})))
    assert_array_equal(converted()[2]["action"], ACTIONS)


def test_reagent_has_its_own_words_for_episodes_and_steps(converted):
    rows = [[step % 2, step // 2, STATES[step, 0], KEYS[step, 0]] for step in range(STEPS)]
    write_csv([["mdp_id", "sequence_number", "speed", "action"], *rows])
    summary, lengths, _ = converted()
    assert (lengths, summary["obs_keys"]) == ([20, 20], ["speed"])


@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("npz", {"lengths": [25, 15]}),
        ("npz", {"episode_starts": [0, 25]}),
        ("npz", {"traj_end_idx": [24, 39]}),
        ("npz", {"first": np.arange(STEPS) % 25 == 0}),
        ("npz", {"match_id": np.arange(STEPS) // 25}),
        ("npy", {"episode_ends": [25, 40]}),
        ("hdf5", {"ep_len": [25, 15]}),
        ("hdf5", {"ep_offset": [0, 25, 40]}),
    ],
)
def test_other_ways_to_mark_episodes(converted, kind, marker):
    arrays = {"states": STATES, "actions": ACTIONS} | marker
    if kind == "hdf5":
        write_hdf5(arrays)
    elif kind == "npz":
        np.savez("data/all.npz", **arrays)
    else:
        for name, values in arrays.items():
            np.save(f"data/{name}.npy", values)
    _, lengths, rows = converted()
    assert lengths == [25, 15]
    assert_array_equal(rows["action"], ACTIONS)


def test_lengths_that_do_not_add_up_mark_nothing(converted):
    np.savez("data/all.npz", states=STATES, actions=ACTIONS, lengths=[25, 10])
    assert converted()[1] == [STEPS]


def test_blank_rows_at_the_end_get_a_warning(converted):
    filled = (np.arange(STEPS) < 30)[:, None]
    np.savez("data/all.npz", states=STATES * filled, actions=ACTIONS * filled)
    assert "all blank" in str(converted()[0]["findings"])
    np.savez("data/all.npz", states=STATES * filled, actions=ACTIONS * filled, size=30)
    summary, lengths, _ = converted()
    assert lengths == [30]
    assert "all blank" not in str(summary["findings"])
