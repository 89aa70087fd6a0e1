import json

import numpy as np
import pytest
import torch

from epistore import Normalizer, UsageError
from tests.support.recordings import random_episodes

EXAMPLE = {"obs": [[0.0, 7], [10, 7], [20, 7], [30, 7]], "action": [0, 1, 2, 3]}


def test_example_on_numpy_and_torch(stored):
    normalizer = stored([EXAMPLE]).normalizer()
    assert normalizer.normalize_obs(np.array([45, 9])).tolist() == [2, 0]
    assert normalizer.unnormalize_obs([2, 0.5]).tolist() == [45, 7]
    action = torch.tensor([[1.0]], requires_grad=True)
    found = normalizer.unnormalize_action(action)
    assert (found.item(), found.dtype, found.requires_grad, action.item()) == (3, torch.float32, True, 1)
    expected = {"obs_min": [0, 7], "obs_max": [30, 7], "act_min": [0], "act_max": [3], "eps": 1e-6}
    assert normalizer.state_dict() == expected


@pytest.mark.parametrize("mode", ["minmax", "zscore", "quantile", None])
def test_each_mode_and_its_state(stored, mode):
    store = stored(random_episodes())
    x = store.read("action")["action"].astype(float)
    low, high = np.quantile(x, [0.01, 0.99] if mode == "quantile" else [0, 1], axis=0)
    expected = {"zscore": (x - x.mean(0)) / x.std(0), None: x}.get(mode, 2 * (x - low) / (high - low) - 1)
    normalizer = Normalizer.from_state_dict(json.loads(json.dumps(store.normalizer(mode).state_dict())))
    np.testing.assert_allclose(normalizer.normalize_action(x), expected, atol=1e-12)
    np.testing.assert_allclose(normalizer.unnormalize_action(expected), x, atol=1e-12)


def test_a_mode_per_field_and_dict_observations(stored):
    store = stored(random_episodes())
    rows = store.read(["obs/pos", "obs/grip"])
    found = store.normalizer({"pos": None}).normalize_obs({"pos": rows["obs/pos"], "grip": rows["obs/grip"]})
    np.testing.assert_array_equal(found["pos"], rows["obs/pos"])
    assert (found["grip"].min(), found["grip"].max()) == (-1, 1)


def test_a_wrong_width_is_not_broadcast(stored):
    with pytest.raises(UsageError, match="2 dimensions"):
        stored([EXAMPLE]).normalizer().normalize_obs(np.zeros((2, 1)))
