import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from epistore import EpistoreWarning, UsageError
from epistore.datasets import WindowDataset
from tests.support.recordings import random_episodes


def slow_windows(episodes, length, before, after):
    """(episode, the step in each slot, which slots are real), by the rule as it is written."""
    before, after = min(before, length - 1), min(after, length - 1)
    for episode in episodes:
        steps = len(episode["action"])
        for start in range(-before, steps - length + after + 1) if steps else ():
            slots = range(start, start + length)
            yield episode, [min(max(s, 0), steps - 1) for s in slots], [0 <= s < steps for s in slots]


def test_example(stored):
    episode = {"obs": [[0, 7], [10, 7], [20, 7], [30, 7]], "action": [0, 1, 2, 3]}
    store = stored([episode], pred_horizon=4, obs_horizon=2, action_horizon=2)
    assert store.windows.tolist() == [[0, 3, 1, 4], [0, 4, 0, 4], [1, 4, 0, 3]]
    raw = WindowDataset(store, normalize=None)
    assert [item["action"].flatten().tolist() for item in raw] == [[0, 0, 1, 2], [0, 1, 2, 3], [1, 2, 3, 3]]
    with pytest.warns(EpistoreWarning, match="discrete=True"):
        data = WindowDataset(store.path, pred_horizon=4, obs_horizon=2, action_horizon=2)
    expected = {
        "obs": torch.tensor([[-1.0, 0], [-1, 0]]),
        "action": torch.tensor([[-1], [-1], [-1 / 3], [1 / 3]]),
        "mask": torch.tensor([False, True, True, True]),
    }
    assert_close(data[0], expected)
    assert (data.obs_keys, data.obs_dim, data.act_dim) == (["state"], 2, 1)


def test_default_counts_and_the_report_of_short_episodes(stored):
    with pytest.warns(EpistoreWarning, match=r"No window from 1 episode \(0\)"):
        data = WindowDataset(stored(random_episodes([7, 8, 100])))
    assert (len(data), data.too_short.tolist()) == (0 + 1 + 93, [0])


@given(
    lengths=st.lists(st.integers(0, 12), max_size=4),
    horizons=st.tuples(st.integers(1, 8), st.integers(1, 8), st.integers(1, 10)),
)
def test_equals_the_slow_rule(stored, lengths, horizons):
    episodes = random_episodes([*lengths, 9], camera=True)
    pred, obs, act = horizons[0], min(horizons[:2]), horizons[2]
    store = stored(episodes, pred_horizon=pred, obs_horizon=obs, action_horizon=act)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EpistoreWarning)
        data = WindowDataset(store, obs_keys=["pos", "grip"], normalize=None)
    expected, actions = list(slow_windows(episodes, pred, obs - 1, act - 1)), store.read("action")["action"]
    for item, row, (episode, steps, mask) in zip(data, store.windows, expected, strict=True):
        joined = np.hstack([episode["obs/pos"], episode["obs/grip"]]).astype(np.float32)
        np.testing.assert_array_equal(item["obs"].numpy(), joined[steps[:obs]], strict=True)
        np.testing.assert_array_equal(item["action"], episode["action"][steps])
        np.testing.assert_array_equal(
            item["images"]["front"].numpy(), episode["obs/front"][steps[:obs]], strict=True
        )
        assert item["mask"].tolist() == mask
        np.testing.assert_array_equal(actions[row[0] : row[1]], item["action"][row[2] : row[3]])
        assert row[3] - row[2] == sum(mask)


def test_robomimic_windows_with_next_and_goal_observations(stored):
    episodes = random_episodes([5, 1, 7])
    for episode in episodes:
        episode |= {f"next_obs/{key}": episode[f"obs/{key}"] + 1 for key in ("pos", "grip")}
    data = WindowDataset.robomimic(
        stored(episodes), 3, 4, next_obs=True, goal_obs=True, extra_keys=["reward"]
    )
    for item, (episode, steps, _) in zip(data, slow_windows(episodes, 6, 2, 3), strict=True):
        np.testing.assert_array_equal(item["obs"]["grip"], episode["obs/grip"][steps])
        np.testing.assert_array_equal(item["next_obs"]["grip"], episode["next_obs/grip"][steps])
        np.testing.assert_array_equal(item["goal_obs"]["grip"], episode["next_obs/grip"][-1])
        np.testing.assert_allclose(item["reward"], episode["reward"][steps], rtol=1e-6)


def test_a_horizon_per_field(stored):
    item = WindowDataset(
        stored(random_episodes(camera=True)), dict_obs=True, horizons={"front": 1, "pos": 5}
    )[0]
    assert {key: len(value) for key, value in item["obs"].items()} == {"grip": 2, "pos": 5, "front": 1}


def test_default_obs_keys(stored):
    usual = ["object", "robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos"]
    episode = {"action": np.ones((9, 1))} | {f"obs/{key}": np.ones((9, 1)) for key in ["z", "a", *usual]}
    assert WindowDataset(stored([episode])).obs_keys == usual
    assert WindowDataset(stored([episode], drop="obs/object")).obs_keys == ["a", *usual[1:], "z"]
    assert WindowDataset(stored([episode], obs_keys="z,a")).obs_keys == ["z", "a"]


def test_validation_uses_the_training_statistics(stored):
    store = stored(
        [{"obs": np.zeros(9), "action": np.arange(9.0) * scale} for scale in (2, 1)], val_ratio=0.5
    )
    assert store.split("train").tolist() == [1]
    assert WindowDataset(store, split="valid")[0]["action"].max() == 3
    other = stored([{"obs": np.zeros(2), "action": [0.0, 32]}]).normalizer()
    assert WindowDataset(store, split="valid", normalizer=other)[0]["action"].max() == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"split": "train"}, "no splits"),
        ({"obs_keys": ["poss"]}, "Did you mean 'pos'"),
        ({"obs_keys": ["front"]}, "image_keys"),
        ({"pred_horizon": True}, "whole number"),
        ({"normalize": "z-score"}, "Did you mean 'zscore'"),
        ({"next_obs": True}, "after each episode's last step"),
    ],
)
def test_wrong_arguments(stored, options, words):
    with pytest.raises(UsageError, match=words):
        WindowDataset(stored(random_episodes(camera=True)), **options)
