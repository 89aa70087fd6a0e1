"""Every command opens its sources in the same way."""

import h5py
import numpy as np
import pytest

import epistore
from tests.support.recordings import assert_holds, random_episodes, write_robomimic


def lettered(seed=0):
    """Episodes whose observations a, b and c are 1, 2 and 3 throughout."""
    return [
        {"action": episode["action"], "reward": episode["reward"]}
        | {
            f"obs/{name}": np.full((len(episode["action"]), 1), value)
            for name, value in zip("abc", (1.0, 2.0, 3.0), strict=True)
        }
        for episode in random_episodes([20] * 8, seed)
    ]


@pytest.fixture
def store(stored):
    return stored(lettered(), obs_keys="b,a", pred_horizon=4, action_horizon=2, gamma=0.5).path


@pytest.mark.parametrize("choice", ["whole", "some episodes", "two stores"])
def test_statistics_keep_a_stores_observations(cli, stored, store, choice):
    words = {
        "whole": [],
        "some episodes": ["--episodes", "0-5"],
        "two stores": [stored(lettered(1), obs_keys="b,a").path],
    }[choice]
    assert cli("fit-norm", store, *words, "--for", "minmax").json["obs_min"] == [2, 1]


def test_stores_that_disagree_on_observations_are_named(cli, stored, store):
    run = cli("fit-norm", store, stored(lettered(1), obs_keys="c").path, "--for", "minmax")
    assert "--obs-keys" in run.err


def test_inspect_keeps_a_stores_horizons(cli, store):
    report = cli("inspect", store, "--episodes", "0-5", "--json").json
    assert report["obs_keys"] == ["b", "a"]
    assert report["windows"]["pred_horizon"] == 4


def test_a_recipe_object_keeps_what_it_does_not_set(stored, store):
    again = stored(store, config=epistore.Recipe(min_length=2))
    assert again.manifest.recipe.gamma == 0.5
    np.testing.assert_array_equal(again.read("rtg")["rtg"], epistore.open(store).read("rtg")["rtg"])
    assert stored(store, gamma=1.0).manifest.recipe.gamma == 1


def test_a_dropped_observation_is_not_inherited(stored, store):
    assert stored(store, drop="obs/b").obs_keys == ["a"]


def test_an_export_joins_the_state_in_the_stores_order(cli, stored, store):
    cli("export", store, "--episodes", "0-5", "--to", "lerobot", "--fps", 10, "-o", "out")
    assert stored("out").episode(0)["obs/state"][0].tolist() == [2, 1]


@pytest.fixture
def sound_episodes():
    """Writes three demos, of which the second has a chunk that cannot be read, and gives the others."""
    episodes = random_episodes()
    with h5py.File(write_robomimic("damaged.hdf5", episodes, compression="gzip"), "r+") as file:
        file["data/demo_1/actions"].id.write_direct_chunk((0, 0), b"not gzip")
    return [episodes[0], episodes[2]]


@pytest.mark.parametrize(
    "words",
    [["convert", "-o", "out"], ["inspect"], ["fit-norm"], ["export", "--to", "robomimic", "-o", "out"]],
    ids=lambda words: words[0],
)
def test_every_command_follows_its_advice_to_skip_an_unreadable_chunk(cli, stored, sound_episodes, words):
    assert "--skip-bad" in cli(*words, "damaged.hdf5", status=1).err
    run = cli(*words, "damaged.hdf5", "--skip-bad", "--json")
    assert "demo_1" in run.out + run.err
    if words[0] == "fit-norm":
        actions = np.vstack([episode["action"] for episode in sound_episodes])
        assert run.json["fields"]["action"]["max"] == actions.max(0).tolist()
    elif words[0] == "inspect":
        assert (run.json["episodes"], run.json["steps"]) == (2, 22)
    else:
        assert_holds(stored("out"), sound_episodes)


def test_verify_skips_what_convert_skipped(cli, stored, sound_episodes):
    store = stored("damaged.hdf5", skip_bad=True)
    assert_holds(store, sound_episodes)
    assert cli("verify", store.path, "--against", "damaged.hdf5", "--json").json["ok"]
