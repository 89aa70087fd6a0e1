import h5py
import numpy as np
import polars as pl
import pytest

import epistore
from epistore.batches import Windows

NAMES = (
    "joint_b10",
    "joint_b2",
    "speed",
    "cmd_z",
    "cmd_a",
    "steer",
    "frameIndex",
    "t",
    "next_speed",
    "rewards",
)


@pytest.fixture
def episode():
    values = np.random.default_rng(0).normal(size=(len(NAMES), 30)).astype(np.float32)
    return dict(zip(NAMES, values, strict=True))


def joined(episode, *names):
    return np.stack([episode[name] for name in names], 1)


def test_unnamed_observations_are_the_numbers_that_are_not_bookkeeping(cli, episode):
    np.savez("a.npz", **episode)
    run = cli("convert", "a.npz", "-o", "a.zarr", "--action-keys", "steer")
    assert "not bookkeeping: joint_b2, joint_b10, speed." in run.text
    item = Windows("a.zarr", normalize=None)[1]
    np.testing.assert_array_equal(item["obs"], joined(episode, "joint_b2", "joint_b10", "speed")[:2])


def write_npz(episode):
    np.savez("a.npz", state=np.zeros(30), **episode)
    return "a.npz"


def write_hdf5(episode):
    with h5py.File("a.h5", "w", track_order=True) as file:
        file.update(episode)
    return "a.h5"


def write_csv(episode):
    pl.DataFrame(episode).write_csv("a.csv")
    return "a.csv"


@pytest.mark.parametrize("write", [write_npz, write_hdf5, write_csv])
def test_a_glob_alone_names_the_action(stored, episode, write):
    arrays = {"u_a": episode["cmd_a"], "u_b": episode["cmd_z"], "obs_pos": episode["speed"]}
    action = stored(write(arrays), action_keys="u_*").episode(0)["action"]
    np.testing.assert_allclose(action, joined(episode, "cmd_a", "cmd_z"), rtol=1e-6)


def test_keys_take_globs(cli, episode):
    np.savez("a.npz", **episode)
    cli("convert", "a.npz", "-o", "a.zarr", "--action-keys", "cmd_*,steer", "--obs-keys", "s*,joint_*")
    cli("convert", "a.zarr", "-o", "b.zarr")
    for path in ("a.zarr", "b.zarr"):
        with epistore.open(path) as store:
            assert store.obs_keys == ["speed", "joint_b2", "joint_b10"]
            np.testing.assert_array_equal(
                store.episode(0)["action"], joined(episode, "cmd_z", "cmd_a", "steer")
            )


@pytest.mark.parametrize("flag", ["--obs-keys", "--action-keys"])
def test_a_glob_that_matches_nothing_is_refused(cli, episode, flag):
    np.savez("a.npz", action=episode["steer"], **episode)
    assert "named 'arm_*'" in cli("convert", "a.npz", "-o", "a.zarr", flag, "arm_*", status=2).err


def test_numbers_beside_a_camera_are_offered(cli, episode):
    arrays = {"obs/front": np.zeros((30, 16, 16, 3), np.uint8), "action": episode["steer"]}
    np.savez("a.npz", **arrays, speed=episode["speed"])
    assert "name them in --obs-keys: speed." in cli("convert", "a.npz", "-o", "a.zarr").text
    assert cli("convert", "a.npz", "-o", "b.zarr", "--obs-keys", "speed", "--json").json["obs_keys"] == [
        "speed"
    ]
