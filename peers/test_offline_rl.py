"""Minari and d3rlpy read what `export` writes, and find the transitions that we do."""

import numpy as np
import pytest

import epistore
from epistore.batches import Transitions
from tests.support.recordings import random_episodes


@pytest.mark.filterwarnings("ignore:The last step of")
@pytest.mark.parametrize(
    ("name", "n_step", "space"),
    [("d4rl/maze2d-umaze", 1, "CONTINUOUS"), ("logs/sb2-expert-cartpole", 3, "DISCRETE")],
)
def test_d3rlpy_gives_the_same_transitions(cli, peer, stored, shared, name, n_step, space):
    store = stored(shared / name)
    cli("export", store.path, "--to", "d4rl", "-o", "flat.hdf5")
    found, data = peer("d3rlpy", "read", "flat.hdf5", n_step), Transitions(store, n_step, 0.9)
    ours = data.batch(range(len(data)))
    assert found["action_space"] == space
    np.testing.assert_array_equal(found["observation"], ours["obs"])
    np.testing.assert_array_equal(found["action"], ours["action"])
    np.testing.assert_array_equal(found["terminal"], ours["terminated"])
    np.testing.assert_allclose(found["reward"][:, 0], ours["reward"], rtol=1e-6)
    np.testing.assert_allclose(
        0.9 ** found["interval"] * (1 - found["terminal"]), ours["discount"], rtol=1e-6
    )
    goes_on = ~ours["terminated"]  # after a terminal step d3rlpy has zeros
    np.testing.assert_array_equal(found["next_observation"][goes_on], ours["next_obs"][goes_on])


@pytest.mark.filterwarnings("ignore:The last step of")
@pytest.mark.parametrize("name", ["d4rl/maze2d-umaze", "tables/rllib-cartpole", "maniskill/rl-boilerplate"])
def test_minari_gives_the_same_transitions(cli, peer, stored, shared, name):
    store = stored(shared / name)
    cli("export", store.path, "--to", "minari", "-o", "datasets/ours-v0")
    found, data = peer("minari", "read", "datasets", "ours-v0"), Transitions(store)
    for key, values in data.batch(range(len(data))).items():
        if key != "discount":
            np.testing.assert_allclose(found[key].reshape(values.shape), values, rtol=1e-6, err_msg=key)


def test_minari_loads_cameras_and_nested_observations(peer, stored):
    episodes = random_episodes(camera=True)
    for episode in episodes:
        episode["obs/arm/closed"] = episode["reward"] > 0
        episode["action"], episode["reward"] = episode["action"][:-1], episode["reward"][:-1]
        episode |= {"task": "push", "note": ["a"] * len(episode["action"])}
    epistore.export(stored(episodes), "datasets/ours-v0", to="minari")
    found = peer("minari", "read", "datasets", "ours-v0")
    assert found["task"].tolist() == ["push"] * 3
    for name in ("obs/front", "obs/pos", "obs/arm/closed"):
        expected = np.concatenate([episode[name][1:] for episode in episodes])
        np.testing.assert_array_equal(found[f"next_{name}"], expected, strict=True)
